// What connections that share a receive queue do to each other, on any verbs device.
#include <infiniband/verbs.h>

#include <cstring>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"

using namespace test;

namespace {

constexpr std::size_t large = 64 << 10;
constexpr connection_options plain{.max_message_size = large};
constexpr connection_options pooled{
    .max_message_size = large, .recv_depth = 8, .shared_receive_memory = 16 * large};
// As the manual has it.
constexpr std::size_t backlog_limit = (17 << 20) + 16 * (large + 128);
constexpr std::size_t most_unread = backlog_limit / (large + 128);

ibv_srq* queue_of(const connection& peer) { return peer.native_handle().queue_pair->srq; }

// Numbered at both ends, which is far quicker than a pattern.
task<> send_numbered(connection& peer, std::size_t count, std::size_t& sent) {
  std::vector<std::size_t> words(large / sizeof sent);
  for (; sent < count; ++sent) {
    words.front() = words.back() = sent;
    const auto outcome = co_await peer.send(std::as_bytes(std::span(words)));
    if (!outcome) break;
  }
}

bool has_number(const message& next, std::size_t number) {
  return next.size() == large && std::memcmp(next.bytes().data(), &number, sizeof number) == 0 &&
         std::memcmp(next.bytes().last(sizeof number).data(), &number, sizeof number) == 0;
}

}  // namespace

TASK_CASE("a context's connections share a queue if their sizes agree", bed& t) {
  connection_options other = pooled;
  other.max_message_size = 100;
  bed second(t.loop);
  ends one = co_await t.connect(pooled);
  ends two = co_await t.connect(plain, pooled);
  ends small = co_await t.connect(other);
  ends apart = co_await second.connect(pooled);
  REQUIRE(queue_of(one.server) != nullptr);
  CHECK(queue_of(two.server) == queue_of(one.server));
  CHECK(queue_of(two.client) == nullptr);
  CHECK(queue_of(small.server) != queue_of(one.server));
  CHECK(queue_of(apart.server) != queue_of(one.server));
  for (ends* each : {&one, &two, &small, &apart}) co_await expect_healthy(*each);
}

URING_CASE("a flood that is never read ends its connection alone, and loses nothing", bed& t) {
  ends flooded = co_await t.connect(plain, pooled);
  ends other = co_await t.connect(plain, pooled);
  std::size_t sent = 0;
  co_await send_numbered(flooded.client, most_unread, sent);
  must(co_await flooded.client.flush());
  co_await expect_healthy(other);
  must(co_await flooded.server.send(bytes_of("still open")));

  co_await send_numbered(flooded.client, 2 * most_unread, sent);
  CHECK(sent < most_unread + 100);
  co_await expect_healthy(other);
  std::size_t received = 0;
  result<message> next = co_await flooded.server.recv();
  for (; next; ++received) {
    REQUIRE(has_number(*next, received));
    next = co_await flooded.server.recv();
  }
  CHECK(received > most_unread);
  CHECK(next.error() == errc::resource_limit);
  CHECK(mentions(next.error(), std::to_string(backlog_limit) + " bytes of messages are unread"));
}

URING_CASE("a reader that is slower than its sender holds it back, and is not ended", bed& t) {
  constexpr std::size_t count = 2 * most_unread;
  ends busy = co_await t.connect(plain, pooled);
  ends other = co_await t.connect(plain, pooled);
  std::size_t sent = 0;
  const auto read_slowly = [&]() -> task<> {
    for (std::size_t number = 0; number < count; ++number) {
      const message next = must(co_await busy.server.recv());
      REQUIRE(has_number(next, number));
      for (int turn = 0; turn < 8; ++turn) must(co_await t.loop.schedule());
    }
  };
  const auto talk = [&]() -> task<> {
    while (sent != count) co_await expect_healthy(other);
  };
  co_await when_all(tasks(send_numbered(busy.client, count, sent), read_slowly(), talk()));
  co_await expect_healthy(busy);
}

TASK_CASE("more leases than buffers starve nobody, and outlive their context", bed& t) {
  std::vector<message> held;
  {
    bed owner(t.loop);
    std::vector<ends> all;
    while (all.size() < 4) {
      all.push_back(co_await owner.connect(plain, pooled));
      co_await send_patterns(all.back().client, pooled.recv_depth, 300);
      for (std::size_t number = 0; number < pooled.recv_depth; ++number) {
        held.push_back(must(co_await all.back().server.recv()));
      }
    }
    ends other = co_await owner.connect(plain, pooled);
    all.front() = {};
    co_await when_all(
        tasks(send_patterns(other.client, 100, 500), expect_patterns(other.server, 100, 500)));
  }
  must(co_await t.loop.schedule());
  for (std::size_t number = 0; number < held.size(); ++number) {
    CHECK(holds_pattern(held[number].bytes(), 300, number % pooled.recv_depth));
  }
}

URING_CASE("a closing connection drops a flood, and delivers what it had sent", bed& t) {
  connection_options patient = pooled;
  patient.close_timeout = 1h;
  ends both = co_await t.connect({.max_message_size = large, .recv_depth = 1}, patient);
  co_await send_patterns(both.server, 3, 100);
  started closing(t.loop, both.server.close());
  std::size_t sent = 0;
  co_await send_numbered(both.client, most_unread + 20, sent);
  must(co_await both.client.flush());
  co_await expect_patterns(both.client, 3, 100);
  must(co_await closing.outcome());
}

TASK_CASE("a queue pair that fails is noticed, though it flushes no receive", bed& t) {
  connection_options quiet = pooled;
  quiet.keepalive = 0ms;
  ends both = co_await t.connect({.keepalive = 0ms}, quiet);
  ends other = co_await t.connect(plain, pooled);
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  REQUIRE(ibv_modify_qp(both.server.native_handle().queue_pair, &failed, IBV_QP_STATE) == 0);
  CHECK(failure_of(co_await both.server.recv()) == errc::device_error);
  co_await expect_healthy(other);
}
