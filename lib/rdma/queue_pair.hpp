#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/rdma/cm_id.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {

struct queue_pair_shape {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  std::uint32_t max_gather = 0;
  // With a shared receive queue: that queue, and the completion queue of its receives.
  ibv_srq* shared_receives = nullptr;
  ibv_cq* shared_completions = nullptr;
};

// An RC queue pair whose states rdmacm drives. Destroy it before its id and its completion queue.
// Once it is destroyed, the device touches none of the memory that was posted on it.
class queue_pair {
 public:
  queue_pair() = default;

  static result<queue_pair> open(cm_id& id, device& adapter, completion_queue& completions,
                                 const queue_pair_shape& shape);

  explicit operator bool() const { return owner_ != nullptr; }
  ibv_qp* native() const { return owner_ ? owner_->qp : nullptr; }
  std::uint32_t max_inline() const { return max_inline_; }

  // These return 0, or a number for `explain_post`. After a failure, a part of the chain may be
  // posted.
  int post(ibv_send_wr& chain) {
    ibv_send_wr* refused = nullptr;
    return ::ibv_post_send(owner_->qp, &chain, &refused);
  }
  int post(ibv_recv_wr& chain) {
    ibv_recv_wr* refused = nullptr;
    return ::ibv_post_recv(owner_->qp, &chain, &refused);
  }
  static error explain_post(const char* call, int outcome);

  // Sets min_rnr_timer to 0.64 ms. With rdmacm's default, a sender that finds no receive waits 655
  // ms.
  void shorten_receiver_not_ready_timer();
  // Moves it to the error state, which stops all work and flushes what is posted.
  void halt();

 private:
  c_handle<rdma_cm_id, rdma_destroy_qp> owner_;
  std::uint32_t max_inline_ = 0;
};

}  // namespace cordma::detail
