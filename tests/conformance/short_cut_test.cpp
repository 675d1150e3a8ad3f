// send(bytes) and recv() take a short cut while nothing is in their way. Each case opens it, and
// then puts something there within the same turn.
#include "tests/support/bed.hpp"

using namespace test;

TASK_CASE(needs_back_pressure * "a small send does not overtake a large one that waits for room",
          bed& t) {
  ends both = co_await t.connect();
  const std::size_t accepted = co_await t.stall(both.client);
  const auto large = pattern(8192, accepted);
  started<void> first(t.loop, both.client.send(large));
  const auto send_small = [&]() -> task<> { must(co_await both.client.send(bytes_of("small"))); };
  co_await when_all(tasks(send_small(), expect_patterns(both.server, accepted + 1, 8192)));
  const message last = must(co_await both.server.recv());
  CHECK(text_of(last.bytes()) == "small");
}

TASK_CASE("a recv does not overtake one that waits", bed& t) {
  ends both = co_await t.connect();
  co_await expect_healthy(both);
  started first(t.loop, both.client.recv());
  co_await send_patterns(both.server, 2, 40);
  const message second = must(co_await both.client.recv());
  CHECK(holds_pattern(second.bytes(), 40, 1));
  const message earlier = must(co_await first.outcome());
  CHECK(holds_pattern(earlier.bytes(), 40, 0));
}

TASK_CASE("close and abort stop the very next send and recv", bed& t) {
  for (const bool aborts : {false, true}) {
    ends both = co_await t.connect();
    co_await send_patterns(both.server, 3, 40);
    must(co_await both.server.flush());
    co_await expect_patterns(both.client, 1, 40);
    co_await send_patterns(both.client, 1, 40);
    if (aborts) both.client.abort();
    const started closing(t.loop, both.client.close());
    const errc expected = aborts ? errc::cancelled : errc::closed;
    CHECK(failure_of(co_await both.client.send(bytes_of("late"))) == expected);
    CHECK(failure_of(co_await both.client.recv()) == expected);
  }
}

TASK_CASE("a stop, or the connection's end, reaches the very next send and recv", bed& t) {
  ends both = co_await t.connect();
  co_await send_patterns(both.server, 2, 40);
  must(co_await both.server.flush());
  std::stop_source stop;
  const auto stop_midway = [&]() -> task<> {
    co_await expect_patterns(both.client, 1, 40);
    co_await send_patterns(both.client, 1, 40);
    stop.request_stop();
    CHECK(failure_of(co_await both.client.send(bytes_of("late"))) == errc::cancelled);
    CHECK(failure_of(co_await both.client.recv()) == errc::cancelled);
  };
  co_await stop_midway().stop_on(stop.get_token());
  CHECK(both.client.stats().messages_sent == 1);
  CHECK(both.client.stats().messages_received == 1);

  send_op sending = both.client.send(bytes_of("late"));
  op<message> receiving = both.client.recv();
  both.client = {};
  CHECK(failure_of(co_await std::move(sending)) == errc::cancelled);
  CHECK(failure_of(co_await std::move(receiving)) == errc::cancelled);
}

TASK_CASE("a lease that goes back serves the recv that waits for it", bed& t) {
  ends both = co_await t.connect({.recv_depth = 2});
  co_await send_patterns(both.server, 3, 40);
  message first = must(co_await both.client.recv());
  const message second = must(co_await both.client.recv());
  started waiting(t.loop, both.client.recv());
  CHECK(both.client.stats().leases_held == 2);
  first = {};
  const message last = must(co_await waiting.outcome());
  CHECK(holds_pattern(last.bytes(), 40, 2));
  CHECK(holds_pattern(second.bytes(), 40, 1));
}
