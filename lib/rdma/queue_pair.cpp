#include <cerrno>
#include <cstdlib>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/queue_pair.hpp>

namespace cordma::detail {
namespace {

constexpr std::uint8_t timer_code_640_us = 12;
constexpr std::uint32_t least_useful_inline = 32;

}  // namespace

result<queue_pair> queue_pair::open(cm_id& id, device& adapter, completion_queue& completions,
                                    const queue_pair_shape& shape) {
  for (std::uint32_t size = adapter.inline_size_to_try;;
       size = size > least_useful_inline ? size / 2 : 0) {
    ibv_qp_init_attr attributes{};
    attributes.qp_type = IBV_QPT_RC;
    attributes.send_cq = attributes.recv_cq = completions.native();
    attributes.srq = shape.shared_receives;
    if (attributes.srq != nullptr) attributes.recv_cq = shape.shared_completions;
    attributes.cap = {.max_send_wr = shape.send_depth,
                      .max_recv_wr = shape.receive_depth,
                      .max_send_sge = shape.max_gather,
                      .max_recv_sge = 1,
                      .max_inline_data = size};
    if (::rdma_create_qp(id.native(), &adapter.domain(), &attributes) == 0) {
      adapter.inline_size_to_try = size;
      queue_pair made;
      made.owner_.reset(id.native());
      made.max_inline_ = attributes.cap.max_inline_data;
      return made;
    }
    if (errno != EINVAL || size == 0) return from_pinning_errno("rdma_create_qp", errno);
  }
}

// Providers disagree on the sign of what they return.
error queue_pair::explain_post(const char* call, int outcome) {
  return {errc::device_error, describe_errno(call, std::abs(outcome))};
}

// iWARP has no such timer, and refuses.
void queue_pair::shorten_receiver_not_ready_timer() {
  ibv_qp_attr attributes{};
  attributes.min_rnr_timer = timer_code_640_us;
  ::ibv_modify_qp(native(), &attributes, IBV_QP_MIN_RNR_TIMER);
}

// It fails only on a device that has stopped already.
void queue_pair::halt() {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ::ibv_modify_qp(native(), &attributes, IBV_QP_STATE);
}

}  // namespace cordma::detail
