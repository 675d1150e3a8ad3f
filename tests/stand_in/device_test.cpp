// The stand-in's strictness, which a library that makes no mistake never meets.
#include <poll.h>

#include <cerrno>

#include "tests/raw_verbs/raw_end.hpp"
#include "tests/stand_in/stand_in.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

constexpr std::uint32_t depth = 4;
constexpr std::uint32_t memory_size = 256;

struct raw_pair {
  raw_pair() { near.connect(far.listen(stand_in::ipv4_address), far); }

  int post(ibv_send_wr request, ibv_sge part) {
    request.sg_list = &part;
    request.num_sge = 1;
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(near.pair(), &request, &refused);
  }

  int write(std::uint64_t id, unsigned flags, ibv_sge part) {
    return post({.wr_id = id,
                 .opcode = IBV_WR_RDMA_WRITE,
                 .send_flags = flags,
                 .wr = {.rdma = {far.entry(0, 0).addr, far.region()->rkey}}},
                part);
  }

  int write(std::uint64_t id, unsigned flags) { return write(id, flags, near.entry(0, 8)); }

  int post_receive(ibv_sge part) const {
    ibv_recv_wr request{.sg_list = &part, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(far.pair(), &request, &refused);
  }

  std::vector<ibv_wc> entries() const {
    std::vector<ibv_wc> all(depth + 1);
    all.resize(ibv_poll_cq(near.completions(), depth + 1, all.data()));
    return all;
  }

  bool has_event() const {
    pollfd channel{near.completions()->channel->fd, POLLIN, 0};
    return ::poll(&channel, 1, 0) == 1;
  }

  raw_end near{{depth, depth, memory_size}};
  raw_end far{{depth, depth, memory_size}};
};

}  // namespace

TEST_CASE_FIXTURE(raw_pair, "send slots are freed only by a polled entry, and only up to it") {
  for (unsigned id = 0; id < depth; ++id) REQUIRE(write(id, id == 1 ? IBV_SEND_SIGNALED : 0) == 0);
  CHECK(write(4, 0) == ENOMEM);
  const auto polled = entries();
  REQUIRE(polled.size() == 1);
  CHECK(polled[0].wr_id == 1);
  CHECK(write(4, 0) == 0);
  CHECK(write(5, 0) == 0);
  CHECK(write(6, 0) == ENOMEM);
  CHECK(stand_in::counts_of(*near.pair()).send_posts == 8);
  CHECK(stand_in::counts_of(*near.pair()).completion_entries == 1);
}

TEST_CASE_FIXTURE(raw_pair, "a send without a receive holds up the rest, with its inline copy") {
  const std::span source(near.at(0), 8);
  fill(source, 1);
  REQUIRE(post({.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE}, near.entry(0, 8)) == 0);
  REQUIRE(write(1, IBV_SEND_SIGNALED) == 0);
  fill(source, 2);
  CHECK(entries().empty());
  CHECK(is_zero({far.at(0), memory_size}));
  REQUIRE(post_receive(far.entry(8, 8)) == 0);
  CHECK(entries().size() == 1);
  CHECK(holds_pattern({far.at(8), 8}, 8, 1));
  CHECK(holds_pattern({far.at(0), 8}, 8, 2));
}

TEST_CASE_FIXTURE(raw_pair, "a request beyond the queue pair's limits is refused") {
  CHECK(write(0, IBV_SEND_INLINE, near.entry(0, raw_end::max_inline + 1)) == EINVAL);
  CHECK(post({.opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_INLINE}, near.entry(0, 8)) ==
        EINVAL);
  for (unsigned i = 0; i < depth; ++i) REQUIRE(post_receive(far.entry(0, 8)) == 0);
  CHECK(post_receive(far.entry(0, 8)) == ENOMEM);
}

TEST_CASE_FIXTURE(raw_pair, "unregistered memory fails its request, and later ones are flushed") {
  ibv_sge part = near.entry(0, 8);
  SUBCASE("the wrong key") { part.lkey = far.region()->lkey; }
  SUBCASE("past the end") { part = near.entry(memory_size - 7, 8); }
  fill({near.at(0), memory_size}, 1);
  REQUIRE(write(1, 0, part) == 0);
  REQUIRE(write(2, 0) == 0);
  const auto polled = entries();
  REQUIRE(polled.size() == 2);
  CHECK(polled[0].status == IBV_WC_LOC_PROT_ERR);
  CHECK(polled[1].status == IBV_WC_WR_FLUSH_ERR);
  CHECK(polled[1].wr_id == 2);
  CHECK(is_zero({far.at(0), memory_size}));
}

TEST_CASE_FIXTURE(raw_pair, "arming gives one event, for an entry that comes afterwards") {
  REQUIRE(write(0, IBV_SEND_SIGNALED) == 0);
  REQUIRE(ibv_req_notify_cq(near.completions(), 0) == 0);
  CHECK_FALSE(has_event());
  REQUIRE(write(1, IBV_SEND_SIGNALED) == 0);
  REQUIRE(write(2, IBV_SEND_SIGNALED) == 0);
  REQUIRE(has_event());
  ibv_cq* woken = nullptr;
  void* owner = nullptr;
  REQUIRE(ibv_get_cq_event(near.completions()->channel, &woken, &owner) == 0);
  CHECK(woken == near.completions());
  ibv_ack_cq_events(woken, 1);
  CHECK_FALSE(has_event());
}

TEST_CASE_FIXTURE(raw_pair, "what is in use cannot be destroyed") {
  ibv_mw* window = ibv_alloc_mw(near.region()->pd, IBV_MW_TYPE_2);
  REQUIRE(window != nullptr);
  const ibv_sge part = near.entry(0, 8);
  const ibv_mw_bind_info target{near.region(), part.addr, part.length, IBV_ACCESS_REMOTE_READ};
  REQUIRE(post({.opcode = IBV_WR_BIND_MW, .bind_mw = {window, ibv_inc_rkey(window->rkey), target}},
               part) == 0);
  CHECK(ibv_dereg_mr(near.region()) == EBUSY);
  CHECK(ibv_dealloc_pd(near.region()->pd) == EBUSY);
  CHECK(ibv_destroy_cq(near.completions()) == EBUSY);
  CHECK(ibv_destroy_comp_channel(near.completions()->channel) == EBUSY);
  CHECK(ibv_dealloc_mw(window) == 0);
}
