#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <mutex>
#include <optional>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/rdma/cm_event.hpp>

namespace cordma::detail {

// The descriptor on which the events of many ids arrive.
class cm_channel : public std::enable_shared_from_this<cm_channel> {
 public:
  static result<std::shared_ptr<cm_channel>> open();

  rdma_event_channel* native() const { return channel_.get(); }
  int descriptor() const { return channel_->fd; }

  // Taking an event also moves its handshake on, so it must not race with its queue pair's end.
  std::optional<cm_event> take_event();

  // Whether taking keeps failing. The descriptor then stays readable, and no event will get
  // through.
  bool is_broken() const { return failures_in_a_row_ >= most_failures; }
  // Gives each handler a last event, which says so.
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
