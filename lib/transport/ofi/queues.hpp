// Owners of libfabric's two kinds of queue, each with a descriptor to sleep on.
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <cordma/lib/transport/ofi/descriptors.hpp>
#include <cordma/lib/transport/ofi/failure.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

// An error entry of either queue.
struct reported_failure {
  error during(std::string_view call) const { return failed(call, code, &status); }

  int code = 0;
  provider_status status;
};

class event_queue {
 public:
  struct event {
    std::uint32_t kind = 0;  // unless it is a failure
    const fid* subject = nullptr;
    info_handle request;  // with FI_CONNREQ
    std::vector<std::byte> data;
    std::optional<reported_failure> failure;
  };

  result<> open(fid_fabric& fabric);

  std::optional<event> read();
  // True if the descriptor will announce the next event.
  bool arm();
  int descriptor() const { return descriptor_; }
  fid& native() const { return queue_->fid; }

 private:
  std::optional<event> read_failure();

  fid_fabric* fabric_ = nullptr;
  handle<fid_eq> queue_;
  int descriptor_ = -1;
  std::vector<adopted_descriptor> channels_;  // A peer learns of our death from their closing.
};

class completion_queue {
 public:
  struct failed_request : reported_failure {
    void* context;
  };

  result<> open(fid_fabric& fabric, fid_domain& domain, std::size_t size);

  // The tcp provider writes to a socket pair for each completion, to wake other threads, and reads
  // it again when its epoll set reports that. Unwatched, the pair stays written until `arm`, which
  // spares each message both system calls. Only for a provider that works in our calls alone.
  void mute_signal() const { unwatch_socket_pairs(descriptor_); }

  // Gives how many it read. If a failure is next, it gives 0 and sets that.
  std::size_t read(std::span<fi_cq_msg_entry> into, std::optional<failed_request>& failure);
  // True if the descriptor will announce the next completion.
  bool arm();
  int descriptor() const { return descriptor_; }
  fid& native() const { return queue_->fid; }

 private:
  fid_fabric* fabric_ = nullptr;
  handle<fid_cq> queue_;
  int descriptor_ = -1;
};

}  // namespace cordma::detail::ofi
