#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/base/c_handle.hpp>

namespace test {

// One end of a connection in plain verbs, on the first device, with one completion queue and one
// region that has every right. Its calls block, and throw on failure.
class raw_end {
 public:
  using socket_address = cordma::detail::socket_address;
  static constexpr std::uint32_t max_inline = 128;

  struct shape {
    std::uint32_t send_depth;
    std::uint32_t receive_depth;
    std::size_t memory_size;
  };

  explicit raw_end(const shape& wanted);

  socket_address listen(const char* host);
  // Readable once a client waits.
  int event_descriptor() const { return events_->fd; }
  void accept();
  // In one thread, with a server that listens there.
  void connect(const socket_address& where, raw_end& server);

  ibv_qp* pair() const { return pair_owner_->qp; }
  ibv_cq* completions() const { return completions_.get(); }
  ibv_mr* region() const { return region_.get(); }
  std::byte* at(std::size_t offset) { return memory_.data() + offset; }
  ibv_sge entry(std::size_t offset, std::uint32_t size) {
    return {reinterpret_cast<std::uintptr_t>(at(offset)), size, region_->lkey};
  }

 private:
  template <class T, auto Destroy>
  using handle = cordma::detail::c_handle<T, Destroy>;

  rdma_cm_id* make_id();
  rdma_cm_id* await_event(rdma_cm_event_type wanted);
  void make_pair();

  shape shape_;
  std::vector<std::byte> memory_;
  handle<ibv_context*, rdma_free_devices> devices_;
  handle<ibv_pd, ibv_dealloc_pd> domain_;
  handle<ibv_mr, ibv_dereg_mr> region_;
  handle<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  handle<ibv_cq, ibv_destroy_cq> completions_;
  handle<rdma_event_channel, rdma_destroy_event_channel> events_;
  handle<rdma_cm_id, rdma_destroy_id> listener_, id_;
  handle<rdma_cm_id, rdma_destroy_qp> pair_owner_;
};

[[noreturn]] void fail(const char* what);

inline void require(bool holds, const char* otherwise) {
  if (!holds) [[unlikely]] {
    fail(otherwise);
  }
}

}  // namespace test
