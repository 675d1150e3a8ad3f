#include <fcntl.h>
#include <sys/eventfd.h>

#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/support/counting.hpp"
#include "tests/support/harness.hpp"

using namespace test;
using std::chrono::steady_clock;

TASK_CASE("sleep_for lasts at least as long as asked", reactor& loop) {
  const auto start = steady_clock::now();
  must(co_await loop.sleep_for(20ms));
  CHECK(steady_clock::now() - start >= 20ms);
  must(co_await loop.sleep_for(-1s));
}

TASK_CASE("a timeout, a deadline and a stop request each end a wait", reactor& loop) {
  constexpr auto for_ever = std::chrono::nanoseconds::max();
  const error late = failure_of(co_await loop.sleep_for(for_ever).timeout(1ms));
  CHECK(late.message() == "sleep_for: timed out");
  CHECK(failure_of(co_await loop.sleep_for(1h).deadline(steady_clock::now() + 1ms)) ==
        errc::timed_out);
  must(co_await loop.sleep_for(1ms).timeout(for_ever - 1ns));
  must(co_await loop.sleep_for(1ms).timeout(std::chrono::seconds::max()));
  started waiting(loop, loop.sleep_for(std::chrono::hours::max()));
  must(co_await loop.sleep_for(0.5ms));
  waiting.request_stop();
  CHECK(failure_of(co_await waiting.outcome()) == errc::cancelled);
}

TASK_CASE("an operation that is stopped before it starts has no effect", reactor& loop) {
  semaphore permits(loop, 1);
  std::stop_source stop;
  stop.request_stop();
  CHECK(failure_of(co_await permits.acquire().stop_on(stop.get_token())) == errc::cancelled);
  CHECK(failure_of(co_await permits.acquire().deadline(steady_clock::now() - 1s)) ==
        errc::timed_out);
  must(co_await permits.acquire().timeout(0s));
  CHECK(failure_of(co_await permits.acquire().timeout(0s)) == errc::timed_out);
}

TASK_CASE("a result that is there wins against a stop request", reactor& loop) {
  event signal(loop);
  started waiting(loop, signal.wait());
  signal.set();
  waiting.request_stop();
  CHECK((co_await waiting.outcome()).has_value());
}

TASK_CASE("schedule ignores an inherited stop", reactor& loop) {
  std::stop_source stop;
  stop.request_stop();
  const auto yield = [&]() -> task<bool> { co_return (co_await loop.schedule()).has_value(); };
  CHECK(co_await yield().stop_on(stop.get_token()));
}

TASK_CASE("an event wakes all its waiters, until it is reset or destroyed", reactor& loop) {
  auto signal = std::make_unique<event>(loop);
  started first(loop, signal->wait());
  started second(loop, signal->wait());
  signal->set();
  signal->reset();
  started third(loop, signal->wait());
  must(co_await first.outcome());
  must(co_await second.outcome());
  CHECK_FALSE(third.done());
  signal.reset();
  CHECK(failure_of(co_await third.outcome()) == errc::cancelled);
}

TASK_CASE("a semaphore serves in order, and skips a cancelled waiter", reactor& loop) {
  semaphore permits(loop, 0);
  started first(loop, permits.acquire());
  started second(loop, permits.acquire());
  started third(loop, permits.acquire());
  first.request_stop();
  permits.release();
  must(co_await second.outcome());
  CHECK_FALSE(third.done());
}

TASK_CASE("readable waits, serves two waiters, and leaves the descriptor as it was",
          reactor& loop) {
  const detail::file_descriptor counter(eventfd(0, EFD_CLOEXEC));
  CHECK(failure_of(co_await loop.readable(counter.get()).timeout(5ms)) == errc::timed_out);
  started first(loop, loop.readable(counter.get()));
  started second(loop, loop.readable(counter.get()));
  must(co_await loop.sleep_for(1ms));
  CHECK_FALSE(first.done());
  eventfd_write(counter.get(), 1);
  must(co_await first.outcome());
  must(co_await second.outcome());
  must(co_await loop.readable(counter.get()));
  CHECK((fcntl(counter.get(), F_GETFL) & O_NONBLOCK) == 0);
  CHECK(failure_of(co_await loop.readable(-1)) == errc::invalid_argument);

  const detail::file_descriptor regular(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  must(co_await loop.readable(regular.get()));
}

TASK_CASE("a loop of operations that never wait does not starve a timer", reactor& loop) {
  event open(loop);
  open.set();
  started timer(loop, loop.sleep_for(1ms));
  while (!timer.done()) must(co_await open.wait());
  CHECK((co_await timer.outcome()).has_value());
}

TASK_CASE("events, timers and timeouts allocate nothing", reactor& loop) {
  std::size_t before = 0;
  for (int round = 0; round < 60; ++round) {
    if (round == 10) before = allocations();
    event signal(loop);
    REQUIRE(failure_of(co_await signal.wait().timeout(100us)) == errc::timed_out);
    must(co_await loop.schedule());
  }
  CHECK(allocations() == before);
}

TASK_CASE("a sleeping reactor takes no turns", reactor& loop) {
  must(co_await loop.sleep_for(1ms));
  turn_counter counter(loop);
  must(co_await loop.sleep_for(200ms));
  CHECK(counter.turns <= 2);
}

TASK_CASE("destroying a suspended coroutine withdraws its operation", reactor& loop) {
  semaphore permits(loop, 0);
  started(loop, permits.acquire().timeout(1ms)).destroy();
  permits.release();
  must(co_await loop.sleep_for(3ms));
  CHECK((co_await permits.acquire().timeout(0s)).has_value());
}

REACTOR_CASE("destroying a reactor destroys its tasks, and frames that it left can go later") {
  auto loop = make(kind);
  const auto held = std::make_shared<int>();
  loop->spawn([](std::shared_ptr<int>) -> task<> { co_return; }(held));
  event signal(*loop);
  started waiting(*loop, signal.wait().timeout(1h));
  loop.reset();
  CHECK(held.use_count() == 1);
  CHECK_FALSE(waiting.done());
  waiting.request_stop();
  signal.set();
}
