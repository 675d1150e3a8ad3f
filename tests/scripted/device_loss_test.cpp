// A device that goes away, and the events that all contexts share.
#include "tests/scripted/scripted_bed.hpp"
#include "tests/support/counting.hpp"

using namespace test;

SCRIPTED_CASE("a removed device fails all waiters with no spinning, and its successor works") {
  const std::string_view first = each_of(std::array{"rdmacm's event", "the descriptors", "both"});
  ends both = co_await t.connect();
  listener listening = t.listen();
  shared_memory far = co_await t.share(both.server, 1000, rights::read);
  const buffer near = t.allocate(1000);
  co_await send_patterns(both.client, 2, 20);
  must(co_await both.client.flush());
  stand_in::hold(stage::requests);
  started fetching(t.loop, both.client.read(near, far.region));
  started reading(t.loop, both.client.recv());
  started accepting(t.loop, listening.accept());
  co_await settle(t.loop);

  if (first != "the descriptors") stand_in::announce_removal();
  if (first != "rdmacm's event") stand_in::remove_device();
  CHECK(failure_of(co_await fetching.outcome()) == errc::device_removed);
  CHECK(failure_of(co_await reading.outcome()) == errc::device_removed);
  if (first == "the descriptors") stand_in::announce_removal();
  if (first == "rdmacm's event") stand_in::remove_device();
  CHECK(failure_of(co_await accepting.outcome()) == errc::device_removed);
  co_await expect_patterns(both.server, 2, 20);
  CHECK(failure_of(co_await both.server.recv()) == errc::device_removed);
  must(co_await far.right.revoke());
  CHECK(co_await turns_in(t.loop, 10ms) < 20);
  CHECK(live("id") == 0);
  CHECK(failure_of(co_await t.dial(listening)) == errc::unreachable);
  CHECK((stand_in::so_far().failed_destructions != 0) == (first != "rdmacm's event"));

  stand_in::add_device();
  stand_in::release(stage::requests);
  ends later = co_await t.connect();
  fill(near.bytes(), 0);
  must(co_await later.client.send(near));
  co_await expect_patterns(later.server, 1, 1000);
}

SCRIPTED_CASE("a dead device does not spin while a connection waits for its last completion") {
  ends both = co_await t.connect();
  stand_in::hold(stage::send_completions);
  co_await send_patterns(both.client, 1, 20);
  co_await expect_patterns(both.server, 1, 20);
  must(co_await both.server.close());
  stand_in::before("rdma_get_cm_event", stand_in::announce_removal);
  turn_counter counter(t.loop);
  CHECK(failure_of(co_await both.client.flush()) == errc::closed);
  CHECK(counter.turns < 20);
  co_await settle(t.loop);
  CHECK(live("completion channel") == 0);
}

SCRIPTED_CASE("an event descriptor that fails ends the device's connections, and says so") {
  ends both = co_await t.connect();
  stand_in::fail({.call = "ibv_get_async_event", .number = EIO, .lasts = true});
  stand_in::raise_event(pair_of(both.server), IBV_EVENT_COMM_EST);
  const error cause = failure_of(co_await both.client.recv());
  CHECK(cause == errc::device_removed);
  CHECK(mentions(cause, "ibv_get_async_event"));
  CHECK(co_await turns_in(t.loop, 10ms) < 20);
}

SCRIPTED_CASE("a context that was busy learns of its failure, however many events others had") {
  stand_in::set_flush_entries(stand_in::flush_entries::missing);
  uring_reactor busy_loop;  // It runs only where it is told to.
  bed busy(busy_loop);
  ends neglected = busy_loop.run(busy.connect({.keepalive = 0ms}));
  started reading(busy_loop, neglected.client.recv());
  ends both = co_await t.connect();
  for (int i = 0; i < 5000; ++i) stand_in::raise_event(pair_of(both.server), IBV_EVENT_COMM_EST);
  stand_in::raise_event(pair_of(neglected.client), IBV_EVENT_QP_FATAL);
  co_await until(t.loop, [] { return calls_of("ibv_get_async_event") > 5001; });
  for (int turn = 0; turn < 8; ++turn) busy_loop.poll();
  REQUIRE(reading.done());
  CHECK(failure_of(busy_loop.run(reading.outcome())) == errc::device_error);
  co_await expect_healthy(both);
}
