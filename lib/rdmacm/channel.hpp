#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/rdmacm/event.hpp>

namespace cordma::detail {

// The descriptor on which the events of many ids arrive.
class cm_channel : public std::enable_shared_from_this<cm_channel> {
 public:
  static result<std::shared_ptr<cm_channel>> open();

  rdma_event_channel* native() const { return channel_.get(); }
  int descriptor() const { return channel_->fd; }

  // Taking an event also moves its handshake on, so it must not race with its queue pair's end.
  std::optional<cm_event> take_event();

 private:
  c_handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

}  // namespace cordma::detail
