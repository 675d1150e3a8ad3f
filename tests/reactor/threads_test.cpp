#include <atomic>
#include <thread>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> count_down(int& remaining, event& finished) {
  if (--remaining == 0) finished.set();
  co_return;
}

task<> wait_for(event& signal) { must(co_await signal.wait()); }

struct borrowed : std::suspend_always {
  explicit borrowed(task<>& given) : work(given) {}
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> caller) {
    work.await_suspend(caller);
  }
  task<>& work;
};

}  // namespace

TASK_CASE("spawn works from many threads, whether the reactor is busy or asleep", reactor& loop) {
  constexpr int each = 5000;
  int remaining = 2 * each;
  event finished(loop);
  const auto spawn_many = [&] {
    for (int i = 0; i < each; ++i) loop.spawn(count_down(remaining, finished));
  };
  const std::jthread first(spawn_many);
  const std::jthread second(spawn_many);
  must(co_await finished.wait());
  CHECK(remaining == 0);
}

REACTOR_CASE("schedule moves a task between reactors") {
  const auto here = make(kind);
  const auto there = make(kind);
  event finished(*there);
  std::jthread other([&] { there->run(wait_for(finished)); });
  const auto home = std::this_thread::get_id();
  const auto travel = [&]() -> task<> {
    for (int i = 0; i < 2000; ++i) {
      must(co_await there->schedule());
      REQUIRE(std::this_thread::get_id() == other.get_id());
      must(co_await here->schedule());
      REQUIRE(std::this_thread::get_id() == home);
    }
    must(co_await there->schedule());
    finished.set();
  };
  here->run(travel());
}

TASK_CASE("a stop request from another thread races cleanly with the result", reactor& loop) {
  constexpr int rounds = 3000;
  std::vector<std::stop_source> stops(rounds);
  std::atomic<int> reached = -1;
  const std::jthread stopper([&] {
    for (int round = 0; round < rounds; ++round) {
      while (reached < round) std::this_thread::yield();
      stops[round].request_stop();
    }
  });
  for (int round = 0; round < rounds; ++round) {
    reached = round;
    const auto delay = round % 3 == 0 ? 1h : std::chrono::microseconds(round % 20);
    const error outcome =
        failure_of(co_await loop.sleep_for(delay).stop_on(stops[round].get_token()));
    CHECK((outcome == errc::cancelled || (!outcome.code() && round % 3 != 0)));
  }
}

REACTOR_CASE("run may move to another thread, though the first has exited") {
  const auto loop = make(kind);
  int remaining = 0;
  for (int i = 0; i < 3; ++i) {
    event finished(*loop);
    std::jthread runner([&] { loop->run(wait_for(finished)); });
    remaining = 1;
    loop->spawn(count_down(remaining, finished));
    runner.join();
    CHECK(remaining == 0);
  }
}

REACTOR_CASE("a task's stop reaches it on whichever reactor it waits") {
  const auto here = make(kind);
  const auto there = make(kind);
  event finished(*there);
  std::jthread other([&] { there->run(wait_for(finished)); });
  const auto travel = [&](int hops, std::stop_source& stop) -> task<> {
    reactor* loop = here.get();
    for (; hops != 0; --hops) {
      must(co_await loop->sleep_for(1us));
      loop = loop == here.get() ? there.get() : here.get();
      must(co_await loop->schedule());
    }
    const std::jthread stopper([&] { stop.request_stop(); });
    CHECK(failure_of(co_await loop->sleep_for(1h)) == errc::cancelled);
  };
  const auto all_trips = [&]() -> task<> {
    for (int trip = 0; trip < 200; ++trip) {
      std::stop_source stop;
      co_await travel(trip % 4, stop).stop_on(stop.get_token());
      must(co_await here->schedule());
    }
  };
  here->run(all_trips());
  finished.set();
}

// Under ASan it shows that nothing of the outer task is touched.
REACTOR_CASE("a suspended task may outlive the task that awaited it") {
  const auto loop = make(kind);
  event never(*loop);
  task<> inner = wait_for(never);
  const auto await_by_reference = [&]() -> task<> { co_await borrowed{inner}; };
  const auto start_and_drop = [&]() -> task<> {
    std::stop_source stop;
    const auto start = [](task<> work) -> foreign { co_await work; };
    start(await_by_reference().stop_on(stop.get_token())).destroy();
    stop.request_stop();
    must(co_await loop->sleep_for(1ms));
    CHECK_FALSE(inner.await_ready());
  };
  loop->run(start_and_drop());
}
