// Cancellation in each state: before the start, waiting in software, posted, and complete.
#include <cstring>

#include "tests/support/bed.hpp"

using namespace test;

namespace {

// A peer with recv_depth 0 that does not read leaves a zero-copy send posted.
constexpr connection_options unread{.recv_depth = 0};

// The server's cancelled receives have left that memory alone, and the next one gets the message.
task<> expect_withdrawn(bed& t, ends& both, const buffer& earlier) {
  co_await send_patterns(both.client, 1, 50);
  const buffer into = t.allocate(50);
  must(co_await both.server.recv(into));
  CHECK(holds_pattern(into.bytes(), 50, 0));
  CHECK(is_zero(earlier.bytes()));
}

}  // namespace

TASK_CASE("operations that are stopped before they start have no effect", bed& t) {
  ends both = co_await t.connect();
  const shared_memory far =
      co_await t.share(both.server, 8, with_atomics_if_any(both.server, rights::write));
  std::stop_source stop;
  stop.request_stop();
  const std::stop_token stopped = stop.get_token();
  connection& peer = both.client;
  CHECK(failure_of(co_await peer.send(bytes_of("no")).stop_on(stopped)) == errc::cancelled);
  CHECK(failure_of(co_await peer.write(bytes_of("no"), far.region).stop_on(stopped)) ==
        errc::cancelled);
  CHECK(failure_of(co_await peer.fetch_add(far.region, 1).deadline({})) == errc::timed_out);
  co_await send_patterns(peer, 1, 10);
  must(co_await peer.flush());
  CHECK(failure_of(co_await both.server.recv().stop_on(stopped)) == errc::cancelled);
  co_await expect_patterns(both.server, 1, 10);
  CHECK(is_zero(far.memory.bytes()));
}

TASK_CASE("a cancelled recv leaves its memory, the next message and other waiters alone", bed& t) {
  ends both = co_await t.connect();
  const buffer canary = t.allocate(100);
  started stopped(t.loop, both.server.recv(canary));
  started destroyed(t.loop, both.server.recv(canary));
  started late(t.loop, both.server.recv().timeout(5ms));
  started patient(t.loop, both.server.recv());
  stopped.request_stop();
  destroyed.destroy();
  CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await late.outcome()) == errc::timed_out);
  co_await send_patterns(both.client, 1, 100);
  CHECK(holds_pattern(must(co_await patient.outcome()).bytes(), 100, 0));
  CHECK(is_zero(canary.bytes()));
}

TASK_CASE("timeouts that race with arrivals lose no message", bed& t) {
  ends both = co_await t.connect();
  const auto trickle = [&]() -> task<> {
    for (std::size_t number = 0; number < 300; ++number) {
      const auto bytes = pattern(16, number);
      must(co_await both.client.send(bytes));
      must(co_await t.loop.sleep_for(1us * (number % 7 * 50)));
    }
  };
  const auto impatient = [&]() -> task<> {
    for (std::size_t number = 0, tries = 0; number < 300; ++tries) {
      auto next = co_await both.server.recv().timeout(1us * (tries % 5 * 60));
      if (next.error() == errc::timed_out) continue;
      REQUIRE(holds_pattern(must(std::move(next)).bytes(), 16, number++));
    }
  };
  co_await when_all(tasks(trickle(), impatient()));
}

TASK_CASE(needs_back_pressure *
              "a send or flush that waits in software is withdrawn with no effect",
          bed& t) {
  ends both = co_await t.connect();
  const std::size_t accepted = co_await t.stall(both.client);
  const auto withdrawn = pattern(8192, 999'999);
  const auto kept = pattern(8192, accepted);
  started first(t.loop, both.client.send(withdrawn));
  started flushing(t.loop, both.client.flush());
  started second(t.loop, both.client.send(kept));
  CHECK(both.client.stats().waiting == 3);
  first.request_stop();
  flushing.request_stop();
  CHECK(failure_of(co_await first.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await flushing.outcome()) == errc::cancelled);
  co_await expect_patterns(both.server, accepted + 1, 8192);
  must(co_await second.outcome());
  co_await expect_healthy(both);
}

TASK_CASE("a posted operation that is cancelled ends with its real result", bed& t) {
  ends both = co_await t.connect({.recv_depth = 0, .cancel_grace = 1h});
  const buffer into = t.allocate(4000);
  started receiving(t.loop, both.server.recv(into).timeout(1ms));
  must(co_await t.loop.sleep_for(20ms));
  REQUIRE(receiving.done() == can_withdraw(both.server));
  if (receiving.done()) co_return co_await expect_withdrawn(t, both, into);
  const buffer from = t.allocate_pattern(4000, 0);
  started sending(t.loop, both.client.send(from));
  sending.request_stop();
  must(co_await sending.outcome());
  CHECK(must(co_await receiving.outcome()).size == 4000);
  CHECK(holds_pattern(into.bytes(), 4000, 0));
}

TASK_CASE("a posted operation that outlasts cancel_grace on a device aborts the connection",
          bed& t) {
  ends both = co_await t.connect({.recv_depth = 0, .cancel_grace = 30ms});
  const buffer canary = t.allocate(100);
  started bystander(t.loop, both.server.recv(canary));
  const error cause = failure_of(co_await both.server.recv(canary).timeout(1ms));
  CHECK(cause == errc::timed_out);
  if (can_withdraw(both.server)) {
    bystander.destroy();
    co_return co_await expect_withdrawn(t, both, canary);
  }
  CHECK(mentions(cause, "cancel_grace (30 ms)"));
  CHECK(mentions(failure_of(co_await bystander.outcome()), "the connection was aborted"));
  (void)co_await both.client.send(bytes_of("too late"));
  CHECK(failure_of(co_await both.client.recv(canary)).code());
  CHECK(is_zero(canary.bytes()));
}

TASK_CASE("destroying a posted operation, or its buffer, stops the device first", bed& t) {
  for (const bool by_buffer : {false, true}) {
    ends both = co_await t.connect(unread);
    std::vector<std::byte> canary(100);
    buffer registered = must(t.context.register_memory(canary));
    started receiving(t.loop, both.server.recv(registered));
    must(co_await t.loop.schedule());
    if (by_buffer) {
      registered = {};
    } else {
      receiving.destroy();
    }
    if (can_withdraw(both.server)) {
      const buffer next = t.allocate(1);
      co_await expect_withdrawn(t, both, next);
      CHECK(is_zero(canary));
      continue;
    }
    (void)co_await both.client.send(bytes_of("too late"));
    const buffer scratch = t.allocate(1);
    CHECK(failure_of(co_await both.client.recv(scratch)).code());
    CHECK(is_zero(canary));
    CHECK(failure_of(co_await both.server.send(bytes_of("x"))) == errc::cancelled);
    if (by_buffer)
      CHECK(mentions(failure_of(co_await receiving.outcome()), "buffer was destroyed"));
  }
}

TASK_CASE("a long read that is cut short leaves its memory alone from then on", bed& t) {
  constexpr std::size_t size = 16 << 20;
  for (const bool by_destruction : {false, true}) {
    ends both = co_await t.connect({.cancel_grace = 0ms});
    const shared_memory far = co_await t.share(both.server, size, rights::read);
    std::memset(far.memory.bytes().data(), 1, size);
    const buffer into = t.allocate(size);
    started reading(t.loop, both.client.read(into, far.region));
    must(co_await t.loop.schedule());
    if (by_destruction) {
      reading.destroy();
    } else {
      reading.request_stop();
      (void)co_await reading.outcome();
    }
    std::memset(into.bytes().data(), 0, size);
    must(co_await t.loop.sleep_for(100ms));
    CHECK(std::memchr(into.bytes().data(), 1, size) == nullptr);
  }
}

TASK_CASE("destroying the buffer of a waiting recv cancels only that", bed& t) {
  ends both = co_await t.connect();
  buffer memory = t.allocate(100);
  started receiving(t.loop, both.server.recv(memory));
  memory = {};
  CHECK(failure_of(co_await receiving.outcome()) == errc::cancelled);
  co_await expect_healthy(both);
}

TASK_CASE("destroying a buffer finds its users, however long ago they began", bed& t) {
  ends both = co_await t.connect();
  for (int others = 0; others < 4; ++others) {
    buffer memory = t.allocate(100);
    started receiving(t.loop, both.server.recv(memory));
    for (int each = 0; each < others; ++each) {
      const buffer passing = t.allocate(8);
      CHECK(failure_of(co_await both.client.recv(passing).timeout(0s)) == errc::timed_out);
    }
    memory = {};
    CHECK(failure_of(co_await receiving.outcome()) == errc::cancelled);
  }
  co_await expect_healthy(both);
}

TASK_CASE("close and revoke ignore an inherited stop", bed& t) {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.client, 8, rights::read);
  co_await send_patterns(both.client, 5, 10);
  const auto clean_up = [&]() -> task<> {
    CHECK(failure_of(co_await both.client.flush()) == errc::cancelled);
    must(co_await far.right.revoke());
    must(co_await both.client.close());
  };
  std::stop_source stop;
  stop.request_stop();
  co_await clean_up().stop_on(stop.get_token());
  co_await expect_patterns(both.server, 5, 10);
}
