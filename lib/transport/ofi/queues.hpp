// Owners of libfabric's event queue (fid_eq) and completion queue (fid_cq).
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/transport/ofi/descriptors.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

// What both kinds share: the queue, and the descriptor that wakes a reactor for it.
template <class Queue>
class waitable_queue {
 public:
  // True if the queue is empty, and the descriptor will signal its next entry.
  bool arm() {
    fid* one = &native();
    return ::fi_trywait(fabric_, &one, 1) != -FI_EAGAIN;
  }
  int descriptor() const { return descriptor_; }
  fid& native() const { return queue_->fid; }

 protected:
  result<> adopt(fid_fabric& fabric, Queue* opened) {
    fabric_ = &fabric;
    queue_.reset(opened);
    return check("fi_control(FI_GETWAIT)", ::fi_control(&native(), FI_GETWAIT, &descriptor_));
  }

  fid_fabric* fabric_ = nullptr;
  handle<Queue> queue_;
  int descriptor_ = -1;
};

class event_queue : public waitable_queue<fid_eq> {
 public:
  struct event {
    std::uint32_t kind = 0;  // unless it is a failure
    const fid* subject = nullptr;
    info_handle request;  // with FI_CONNREQ
    std::vector<std::byte> data;
    std::optional<queue_error> failure;
  };

  result<> open(fid_fabric& fabric);

  std::optional<event> read();

 private:
  std::optional<event> read_failure();

  std::vector<adopted_descriptor> channels_;  // A peer detects our death when these close.
};

class completion_queue : public waitable_queue<fid_cq> {
 public:
  struct failed_request : queue_error {
    void* context;
  };

  result<> open(fid_fabric& fabric, fid_domain& domain, std::size_t size);

  // The tcp provider writes to a socket pair for each completion, to wake other threads, and reads
  // it back when its epoll set reports that. If the pair is not watched, it stays readable until
  // `arm`, which saves both system calls for each message. Use it only with FI_PROGRESS_MANUAL.
  void mute_signal() const { unwatch_socket_pairs(descriptor_); }

  // Returns the number of entries read. If the next is an error, it sets `failure` and returns 0.
  std::size_t read(std::span<fi_cq_msg_entry> into, std::optional<failed_request>& failure);
};

}  // namespace cordma::detail::ofi
