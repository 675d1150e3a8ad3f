// The calls ibv_wr_*. They put a chain together, and post that at ibv_wr_complete.
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <vector>

#include "tests/stand_in/device.hpp"
#include "tests/stand_in/queue_pair.hpp"

namespace stand_in {
namespace {

struct request_builder : ibv_qp_ex {
  request_builder(ibv_qp& target, std::uint64_t asked, const ibv_qp_cap& limits);

  static request_builder& of(ibv_qp_ex* calls) { return *static_cast<request_builder*>(calls); }

  // A real provider has no room for a kind of request that was not asked for.
  ibv_send_wr& begin(ibv_wr_opcode opcode) {
    if ((operations & std::uint64_t{1} << opcode) == 0 || !is_open) std::abort();
    return chain.emplace_back(
        ibv_send_wr{.wr_id = wr_id, .opcode = opcode, .send_flags = wr_flags & ~IBV_SEND_INLINE});
  }
  void set_entries(const ibv_sge* given, std::size_t count) {
    chain.back().sg_list = entries.data() + entries.size();
    chain.back().num_sge = static_cast<int>(count);
    entries.insert(entries.end(), given, given + count);
  }
  int complete() {
    is_open = false;
    for (std::size_t each = 1; each < chain.size(); ++each) chain[each - 1].next = &chain[each];
    ibv_send_wr* refused = nullptr;
    const int number = ibv_post_send(&pair, chain.data(), &refused);
    chain.clear();
    entries.clear();
    return number;
  }

  ibv_qp& pair;
  std::uint64_t operations;
  bool is_open = false;
  std::vector<ibv_send_wr> chain;
  std::vector<ibv_sge> entries;
};

request_builder::request_builder(ibv_qp& target, std::uint64_t asked, const ibv_qp_cap& limits)
    : ibv_qp_ex{}, pair(target), operations(asked) {
  using std::uint32_t, std::uint64_t;
  chain.reserve(limits.max_send_wr);
  entries.reserve(std::size_t{limits.max_send_wr} * limits.max_send_sge);
  wr_start = [](ibv_qp_ex* self) { of(self).is_open = true; };
  wr_complete = [](ibv_qp_ex* self) { return of(self).complete(); };
  wr_send = [](ibv_qp_ex* self) { of(self).begin(IBV_WR_SEND); };
  wr_send_imm = [](ibv_qp_ex* self, __be32 value) {
    of(self).begin(IBV_WR_SEND_WITH_IMM).imm_data = value;
  };
  wr_send_inv = [](ibv_qp_ex* self, uint32_t key) {
    of(self).begin(IBV_WR_SEND_WITH_INV).invalidate_rkey = key;
  };
  wr_rdma_write = [](ibv_qp_ex* self, uint32_t key, uint64_t address) {
    of(self).begin(IBV_WR_RDMA_WRITE).wr.rdma = {address, key};
  };
  wr_rdma_write_imm = [](ibv_qp_ex* self, uint32_t key, uint64_t address, __be32 value) {
    ibv_send_wr& request = of(self).begin(IBV_WR_RDMA_WRITE_WITH_IMM);
    request.wr.rdma = {address, key};
    request.imm_data = value;
  };
  wr_rdma_read = [](ibv_qp_ex* self, uint32_t key, uint64_t address) {
    of(self).begin(IBV_WR_RDMA_READ).wr.rdma = {address, key};
  };
  wr_atomic_fetch_add = [](ibv_qp_ex* self, uint32_t key, uint64_t address, uint64_t amount) {
    of(self).begin(IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, amount, 0, key};
  };
  wr_atomic_cmp_swp = [](ibv_qp_ex* self, uint32_t key, uint64_t address, uint64_t expected,
                         uint64_t desired) {
    of(self).begin(IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, expected, desired, key};
  };
  wr_bind_mw = [](ibv_qp_ex* self, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* target) {
    of(self).begin(IBV_WR_BIND_MW).bind_mw = {window, key, *target};
  };
  wr_local_inv = [](ibv_qp_ex* self, uint32_t key) {
    of(self).begin(IBV_WR_LOCAL_INV).invalidate_rkey = key;
  };
  wr_set_sge_list = [](ibv_qp_ex* self, std::size_t count, const ibv_sge* given) {
    of(self).set_entries(given, count);
  };
  wr_set_inline_data = [](ibv_qp_ex* self, void* bytes, std::size_t size) {
    const ibv_sge entry{reinterpret_cast<std::uintptr_t>(bytes), static_cast<uint32_t>(size), 0};
    of(self).set_entries(&entry, 1);
    of(self).chain.back().send_flags |= IBV_SEND_INLINE;
  };
}

}  // namespace
}  // namespace stand_in

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* wanted) {
  using namespace stand_in;
  if (!the_device().offers.has_extended_calls) return errno = EOPNOTSUPP, -1;
  ibv_qp_init_attr plain{wanted->qp_context, wanted->send_cq, wanted->recv_cq,   wanted->srq,
                         wanted->cap,        wanted->qp_type, wanted->sq_sig_all};
  if (rdma_create_qp(id, wanted->pd, &plain) != 0) return -1;
  wanted->cap = plain.cap;
  static_cast<queue_pair*>(id->qp)->extended_calls =
      std::make_shared<request_builder>(*id->qp, wanted->send_ops_flags, plain.cap);
  return 0;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* pair) {
  return static_cast<stand_in::queue_pair*>(pair)->extended_calls.get();
}
