// An rdma_event_channel and its events.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/rdma/cm_id.hpp>

namespace cordma::detail {

// A copy of an rdma_cm_event. The original is already acknowledged, so a handler may destroy the
// id.
struct cm_event {
  rdma_cm_event_type type;
  int status = 0;
  cm_handler* handler = nullptr;  // for a request, the listener's
  cm_id request;                  // the new id that comes with a request
  std::vector<std::byte> private_data;
  std::uint8_t reads_issued = 0;  // the most that the peer allows, seen from our side
  std::uint8_t reads_served = 0;
  int channel_errno = 0;  // set if the event reports the failure of the channel
  error failure;          // set if our side knows of one that the type does not show
  std::shared_ptr<ibv_context> reopened;  // the id's context, if it was stale
};

std::string name_and_status(const cm_event& event);
error client_gave_up(std::string_view sign);

// The error with which the event ends its connection, or no error if it does not.
error failure_in(const cm_event& event);

// Owns the channel on which the events of many ids arrive.
class cm_channel : public std::enable_shared_from_this<cm_channel> {
 public:
  static result<std::shared_ptr<cm_channel>> open();

  rdma_event_channel* native() const { return channel_.get(); }
  int descriptor() const { return channel_->fd; }

  // Taking an event also advances its handshake, so it must not race with the destruction of that
  // queue pair.
  std::optional<cm_event> take_event();

  // Whether rdma_get_cm_event keeps failing. The descriptor then stays readable, but no event will
  // arrive.
  bool is_broken() const { return failures_in_a_row_ >= most_failures; }
  // Gives each handler a final event that reports the failure.
  void fail_handlers();

 private:
  friend cm_id;
  static constexpr int most_failures = 8;

  c_handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
  std::optional<kept_from_children> own_descriptor_;
  std::mutex taking_;  // No event may be taken while another thread moves an id away.
  list<cm_handler, cm_handler> handlers_;
  int failures_in_a_row_ = 0;
  int last_errno_ = 0;
};

}  // namespace cordma::detail
