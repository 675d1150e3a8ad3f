// Signals, timeouts and races of tasks, permits, and pools of buffers.
#include <unistd.h>

#include <csignal>
#include <deque>
#include <set>
#include <thread>

#include "tests/support/child.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<int> number_after(reactor& loop, std::chrono::nanoseconds delay, int number) {
  must(co_await loop.sleep_for(delay));
  co_return number;
}

task<> wait_for_stop(reactor& loop, bool& was_stopped) {
  const std::stop_token token = must(co_await current_stop_token());
  std::ignore = co_await loop.sleep_for(1h);
  must(co_await loop.schedule());
  was_stopped = token.stop_requested();
}

}  // namespace

TASK_CASE("a signal_set gets signals from any thread, and gives their actions back",
          reactor& loop) {
  const auto earlier = std::signal(SIGUSR1, SIG_IGN);
  {
    signal_set first = must(signal_set::open(loop, {SIGUSR1, SIGUSR2}));
    signal_set second = must(signal_set::open(loop, {SIGUSR1}));
    std::thread([] { raise(SIGUSR2); }).join();
    CHECK(must(co_await first.next()) == SIGUSR2);
    CHECK(failure_of(co_await first.next().timeout(1ms)) == errc::timed_out);
    started waiting(loop, first.next());
    kill(getpid(), SIGUSR1);
    CHECK(must(co_await waiting.outcome()) == SIGUSR1);
    CHECK(must(co_await second.next()) == SIGUSR1);
    CHECK(run_forked([] { raise(SIGUSR2); }) == 128 + SIGUSR2);
    started orphan(loop, first.next());
    first = {};
    CHECK(failure_of(co_await orphan.outcome()) == errc::cancelled);
    raise(SIGUSR1);
    CHECK(must(co_await second.next()) == SIGUSR1);
  }
  CHECK((std::signal(SIGUSR1, earlier) == SIG_IGN));
  for (const int bad : {0, -1, 65, SIGKILL, SIGSEGV}) {
    CHECK(signal_set::open(loop, {bad}).error() == errc::invalid_argument);
  }
}

TASK_CASE("with_timeout gives the value, or stops the task and waits for it", reactor& loop) {
  CHECK(must(co_await loop.with_timeout(number_after(loop, 1ms, 5), 1h)) == 5);
  CHECK(failure_of(co_await loop.with_timeout(number_after(loop, 1h, 5), 1ms)) == errc::timed_out);
  bool was_stopped = false;
  CHECK(failure_of(co_await loop.with_timeout(wait_for_stop(loop, was_stopped), 1ms)) ==
        errc::timed_out);
  CHECK(was_stopped);

  // A stop from outside is the task's to report, and is no timeout.
  std::stop_source outside;
  outside.request_stop();
  CHECK_THROWS_WITH(
      std::ignore =
          co_await loop.with_timeout(number_after(loop, 1h, 5), 1h).stop_on(outside.get_token()),
      doctest::Contains("cancelled"));
}

TASK_CASE("when_all and when_any take operations and tasks of any types", reactor& loop) {
  semaphore none(loop, 0), one(loop, 1);
  bool was_stopped = false;
  const auto nothing = []() -> task<> { co_return; };
  const std::tuple<int, result<>, std::monostate> all =
      co_await when_all(number_after(loop, 1ms, 3), loop.schedule(), nothing());
  CHECK(std::get<0>(all) == 3);
  const auto first =
      co_await when_any(none.acquire(), number_after(loop, 1h, 1), number_after(loop, 1ms, 2),
                        wait_for_stop(loop, was_stopped));
  CHECK(std::get<2>(first) == 2);
  CHECK(was_stopped);

  // Both could go on at once, but the loser takes nothing.
  none.release();
  const std::variant<result<>, result<>> taken = co_await when_any(none.acquire(), one.acquire());
  CHECK(taken.index() == 0);
  must(co_await one.acquire().timeout(0s));
}

TASK_CASE("a permit gives itself back, and may outlive its semaphore", reactor& loop) {
  std::optional<semaphore> places(std::in_place, loop, 1);
  semaphore::permit held = must(co_await places->hold());
  started waiting(loop, places->hold());
  CHECK(failure_of(co_await places->acquire().timeout(1ms)) == errc::timed_out);
  CHECK_FALSE(waiting.done());
  held = {};
  held = must(co_await waiting.outcome());
  CHECK(failure_of(co_await places->hold().timeout(0s)) == errc::timed_out);
  places.reset();
}

TASK_CASE("memory has the alignment that was asked for", reactor& loop) {
  context home(loop);
  std::vector<buffer> all;
  for (const std::size_t alignment : {1, 64, 512, 4096, 65536, 2 << 20}) {
    for (const std::size_t size : {1, 1, 5000, 70'000}) {
      const buffer& made = all.emplace_back(must(home.allocate(size, {.alignment = alignment})));
      CHECK(made.size() == size);
      CHECK(reinterpret_cast<std::uintptr_t>(made.bytes().data()) % alignment == 0);
      CHECK(is_zero(made.bytes()));
    }
  }
  for (const std::size_t bad : {0UL, 3UL, 1UL << 31}) {
    CHECK(home.allocate(1, {.alignment = bad}).error() == errc::invalid_argument);
  }
  CHECK(home.allocate(SIZE_MAX, {.alignment = 65536}).error() == errc::resource_limit);
  co_return;
}

TASK_CASE("a buffer_pool lends each buffer to one taker at a time", reactor& loop) {
  context home(loop);
  buffer_pool blocks = must(buffer_pool::open(home, 1000, 3, {.alignment = 512}));
  std::deque<buffer> taken;
  std::set<std::uintptr_t> places;
  while (taken.size() < 3) {
    const auto bytes = taken.emplace_back(must(co_await blocks.take())).bytes();
    CHECK(bytes.size() == 1000);
    places.insert(reinterpret_cast<std::uintptr_t>(bytes.data()));
  }
  CHECK(*places.begin() % 512 == 0);
  CHECK(*places.rbegin() - *places.begin() == 2048);
  CHECK(failure_of(co_await blocks.take().timeout(1ms)) == errc::timed_out);
  started waiting(loop, blocks.take());
  std::thread([&] { taken.pop_back(); }).join();
  must(co_await waiting.outcome());

  must(co_await blocks.take());
  const std::size_t before = allocations();
  for (int each = 0; each < 100; ++each) must(co_await blocks.take());
  CHECK(allocations() == before);

  taken.push_back(must(co_await blocks.take()));
  started orphan(loop, blocks.take());
  blocks = {};
  CHECK(failure_of(co_await orphan.outcome()) == errc::cancelled);
  must(co_await loop.schedule());
  fill(taken.front().bytes(), 1);
  CHECK(buffer_pool::open(home, 0, 1).error() == errc::invalid_argument);
  CHECK(buffer_pool::open(home, SIZE_MAX / 2, 3).error() == errc::resource_limit);
}
