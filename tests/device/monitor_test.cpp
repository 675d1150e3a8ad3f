// device_monitor on the stand-in, whose only event of this kind is its removal.
#include <thread>

#include <cordma/device.hpp>
#include <cordma/lib/rdma/device_events.hpp>

#include "tests/stand_in/script.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

struct monitor_bed {
  explicit monitor_bed(reactor& given) : loop(given) { stand_in::reset(); }
  // Nothing can be destroyed on a removed device.
  ~monitor_bed() { stand_in::destroy_abandoned(); }
  device_monitor open() { return must(device_monitor::open(loop, "stand_in0")); }

  reactor& loop;
};

constexpr device_change removal{device_change_kind::removed};

}  // namespace

TASK_CASE("a monitor times out and is cancelled, and loses nothing by that", monitor_bed& t) {
  device_monitor monitor = t.open();
  CHECK(failure_of(co_await monitor.next().timeout(1ms)) == errc::timed_out);
  started stopped(t.loop, monitor.next());
  stopped.request_stop();
  CHECK(failure_of(co_await stopped.outcome()) == errc::cancelled);
  started dropped(t.loop, monitor.next());
  dropped.destroy();
  stand_in::remove_device();
  CHECK(to_string(must(co_await monitor.next()).kind) == "removed");
}

TASK_CASE("each monitor hears of a removal once, and then does not spin", monitor_bed& t) {
  device_monitor awaited = t.open(), idle = t.open();
  started first(t.loop, awaited.next());
  started second(t.loop, awaited.next());
  stand_in::remove_device();
  CHECK(must(co_await first.outcome()) == removal);
  CHECK(failure_of(co_await second.outcome()) == errc::device_removed);
  const turn_counter counter(t.loop);
  must(co_await t.loop.sleep_for(10ms));
  CHECK(counter.turns < 20);
  CHECK(must(co_await idle.next()) == removal);
  CHECK(failure_of(co_await idle.next()) == errc::device_removed);
}

TASK_CASE("destroying a monitor on any thread cancels its waiters", monitor_bed& t) {
  device_monitor monitor = t.open();
  started waiting(t.loop, monitor.next());
  std::thread([&] { monitor = {}; }).join();
  CHECK(failure_of(co_await waiting.outcome()) == errc::cancelled);
  CHECK(stand_in::live_objects().empty());
  CHECK(failure_of(co_await monitor.next()) == errc::invalid_argument);
}

TASK_CASE("a monitor of an unknown device names those that there are", monitor_bed& t) {
  const error cause = failure_of(device_monitor::open(t.loop, "mlx9_9"));
  CHECK(cause == errc::no_device);
  CHECK(mentions(cause, "stand_in0"));
  co_return;
}

REACTOR_CASE("a monitor may outlive its reactor") {
  stand_in::reset();
  auto loop = make(kind);
  device_monitor monitor = must(device_monitor::open(*loop, "stand_in0"));
  loop.reset();
  monitor = {};
  CHECK(stand_in::live_objects().empty());
}

TEST_CASE("a port that flaps fills no queue, and its last state comes last") {
  const detail::device_event up{.type = IBV_EVENT_PORT_ACTIVE, .port = 1};
  const detail::device_event down{.type = IBV_EVENT_PORT_ERR, .port = 1};
  const detail::device_event other{.type = IBV_EVENT_PORT_ERR, .port = 2};
  std::vector<detail::device_event> queue{other};
  for (int flap = 0; flap <= 100; ++flap) detail::enqueue(queue, flap % 2 == 0 ? down : up);
  CHECK(queue == std::vector{other, up, down});
}
