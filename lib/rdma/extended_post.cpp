#include <cassert>

#include <cordma/lib/rdma/extended_post.hpp>

namespace cordma::detail {
namespace {

// False if the request has no data.
[[gnu::always_inline]] inline bool begin_request(ibv_qp_ex* pair, const ibv_send_wr& request) {
  const auto& rdma = request.wr.rdma;
  const auto& atomic = request.wr.atomic;
  pair->wr_id = request.wr_id;
  pair->wr_flags = request.send_flags;
  switch (request.opcode) {
    case IBV_WR_SEND:
      return ::ibv_wr_send(pair), true;
    case IBV_WR_SEND_WITH_IMM:
      return ::ibv_wr_send_imm(pair, request.imm_data), true;
    case IBV_WR_SEND_WITH_INV:
      return ::ibv_wr_send_inv(pair, request.invalidate_rkey), true;
    case IBV_WR_RDMA_WRITE:
      return ::ibv_wr_rdma_write(pair, rdma.rkey, rdma.remote_addr), true;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return ::ibv_wr_rdma_write_imm(pair, rdma.rkey, rdma.remote_addr, request.imm_data), true;
    case IBV_WR_RDMA_READ:
      return ::ibv_wr_rdma_read(pair, rdma.rkey, rdma.remote_addr), true;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      ::ibv_wr_atomic_fetch_add(pair, atomic.rkey, atomic.remote_addr, atomic.compare_add);
      return true;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      ::ibv_wr_atomic_cmp_swp(pair, atomic.rkey, atomic.remote_addr, atomic.compare_add,
                              atomic.swap);
      return true;
    case IBV_WR_BIND_MW:
      ::ibv_wr_bind_mw(pair, request.bind_mw.mw, request.bind_mw.rkey, &request.bind_mw.bind_info);
      return false;
    default:
      assert(request.opcode == IBV_WR_LOCAL_INV);
      return ::ibv_wr_local_inv(pair, request.invalidate_rkey), false;
  }
}

}  // namespace

std::uint64_t extended_operations_of(const device_traits& traits) {
  std::uint64_t all = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                      IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE |
                      IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ;
  if (traits.has_atomics) {
    all |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
  }
  if (traits.has_windows) all |= IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;
  return all;
}

int post_extended(ibv_qp_ex& pair, const ibv_send_wr& chain) {
  ::ibv_wr_start(&pair);
  for (const ibv_send_wr* request = &chain; request != nullptr; request = request->next) {
    if (!begin_request(&pair, *request)) continue;
    const ibv_sge* const entries = request->sg_list;
    if ((request->send_flags & IBV_SEND_INLINE) != 0) {
      assert(request->num_sge == 1);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs gives addresses as numbers.
      ::ibv_wr_set_inline_data(&pair, reinterpret_cast<void*>(entries->addr), entries->length);
    } else {
      ::ibv_wr_set_sge_list(&pair, static_cast<std::size_t>(request->num_sge), entries);
    }
  }
  return ::ibv_wr_complete(&pair);
}

}  // namespace cordma::detail
