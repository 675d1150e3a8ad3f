#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <stdexcept>
#include <thread>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

// Calls the function in a task.
template <class Function>
task<std::invoke_result_t<Function>> calling(Function function) {
  co_return function();
}

// What the function throws as a failure.
template <class Function>
error thrown_by(Function function) {
  try {
    function();
  } catch (const failure& problem) {
    return problem.cause();
  }
  return {};
}

task<error> announce_and_sleep(reactor& loop, std::latch& asleep) {
  asleep.count_down();
  const auto slept = co_await loop.sleep_for(1h);
  co_return slept.error();
}

task<> throw_at_once() {
  throw std::range_error("out of cheese");
  co_return;
}

cpu_set_t allowed_cpus() {
  cpu_set_t allowed;
  REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  return allowed;
}

bool blocks(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

}  // namespace

REACTOR_CASE("block_on gives a task's value or exception, and an operation's result") {
  reactor_thread worker(make(kind));
  CHECK(*worker.block_on(calling([] { return std::make_unique<int>(7); })) == 7);
  CHECK(worker.block_on(calling(std::this_thread::get_id)) != std::this_thread::get_id());
  CHECK_THROWS_AS(worker.block_on(throw_at_once()), std::range_error);
  must(worker.block_on(worker.reactor().sleep_for(1ms)));
  CHECK(failure_of(worker.block_on(worker.reactor().sleep_for(1h).timeout(1ms))) ==
        errc::timed_out);

  const auto held = std::make_shared<int>();
  const auto hold = [](std::shared_ptr<int>) -> task<> { co_return; };
  task<> holding = hold(held);
  worker.block_on(std::move(holding));
  CHECK(held.use_count() == 1);
}

REACTOR_CASE("many threads block on one reactor_thread at once") {
  reactor_thread worker(make(kind));
  int total = 0;  // the reactor's
  std::atomic<int> sum = 0;
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int i = 0; i < 250; ++i) sum += worker.block_on(calling([&] { return ++total; }));
    });
  }
  callers.clear();
  CHECK(sum == 1000 * 1001 / 2);
}

REACTOR_CASE("a stop token ends one block_on, and the reactor_thread's destruction all") {
  std::optional<reactor_thread> worker(std::in_place, make(kind));
  std::latch asleep(3);
  std::vector<std::jthread> callers;
  std::atomic<int> cancelled = 0;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&, &target = *worker](const std::stop_token& stop) {
      const error cause = target.block_on(announce_and_sleep(target.reactor(), asleep), stop);
      if (cause == errc::cancelled) ++cancelled;
    });
  }
  asleep.wait();
  callers.pop_back();
  CHECK(cancelled == 1);

  std::stop_source stopped;
  stopped.request_stop();
  CHECK(failure_of(worker->block_on(worker->reactor().sleep_for(1h), stopped.get_token())) ==
        errc::cancelled);

  worker.reset();
  for (std::jthread& caller : callers) caller.join();
  CHECK(cancelled == 3);
}

REACTOR_CASE("callers that race with a reactor_thread's stop either run or are refused") {
  for (int round = 0; round < 30; ++round) {
    reactor_thread worker(make(kind));
    int runs = 0;
    std::atomic<int> returns = 0;
    std::latch calling_now(2);
    const auto call_until_refused = [&] {
      calling_now.count_down();
      CHECK(thrown_by([&] {
              for (;; ++returns) worker.block_on(calling([&] { ++runs; }));
            }) == errc::cancelled);
    };
    {
      const std::jthread first(call_until_refused);
      const std::jthread second(call_until_refused);
      calling_now.wait();
      round % 2 == 0 ? worker.request_stop() : worker.reactor().spawn(throw_at_once());
    }
    CHECK(runs == returns);
  }
}

REACTOR_CASE("an exception from a spawned task stops a reactor_thread, and is told") {
  reactor_thread worker(make(kind));
  std::latch asleep(1);
  const std::jthread caller([&] {
    CHECK(worker.block_on(announce_and_sleep(worker.reactor(), asleep)) == errc::cancelled);
  });
  asleep.wait();
  worker.reactor().spawn(throw_at_once());
  CHECK_THROWS_AS(worker.join(), std::range_error);
  const error later = failure_of(worker.block_on(worker.reactor().schedule()));
  CHECK(later == errc::cancelled);
  CHECK(mentions(later, "a spawned task threw: out of cheese"));
}

REACTOR_CASE("a reactor_thread's end waits for a task that is shielded") {
  bool finished = false;
  const auto finish_anyway = [&](reactor& loop) -> task<> {
    CHECK(failure_of(co_await loop.sleep_for(1h)) == errc::cancelled);
    must(co_await loop.sleep_for(5ms).shielded());
    finished = true;
  };
  {
    const reactor_thread worker(make(kind));
    worker.reactor().spawn(finish_anyway(worker.reactor()));
  }
  CHECK(finished);
}

REACTOR_CASE("waiting for a reactor_thread on its own thread is an error") {
  reactor_thread worker(make(kind));
  worker.block_on(calling([&] {
    const error refusal = failure_of(worker.block_on(worker.reactor().schedule()));
    CHECK(refusal == errc::invalid_argument);
    CHECK(mentions(refusal, "own thread"));
    CHECK(thrown_by([&] { worker.block_on(throw_at_once()); }) == errc::invalid_argument);
    CHECK(thrown_by([&] { worker.join(); }) == errc::invalid_argument);
  }));
}

TEST_CASE("a task may destroy its own reactor_thread") {
  struct telling_reactor : uring_reactor {
    explicit telling_reactor(std::shared_ptr<std::latch> given) : gone(std::move(given)) {}
    ~telling_reactor() override { gone->count_down(); }
    std::shared_ptr<std::latch> gone;
  };
  const auto gone = std::make_shared<std::latch>(1);
  auto worker = std::make_unique<reactor_thread>(std::make_unique<telling_reactor>(gone));
  worker->block_on(calling([&] { worker.reset(); }));
  gone->wait();
  CHECK(worker == nullptr);
}

TEST_CASE("a reactor_thread blocks the program's signals, but not its own faults") {
  reactor_thread worker;
  for (const int signal : {SIGTERM, SIGINT, SIGCHLD, SIGUSR1, SIGRTMIN + 1, SIGSEGV}) {
    CHECK(worker.block_on(calling([&] { return blocks(signal); })) == (signal != SIGSEGV));
    CHECK_FALSE(blocks(signal));
  }
}

TEST_CASE("a reactor_thread is pinned to the CPU that it is given") {
  const cpu_set_t before = allowed_cpus();
  const auto cpu = static_cast<unsigned>(sched_getcpu());
  const cpu_set_t pinned = reactor_thread({.cpu = cpu}).block_on(calling(allowed_cpus));
  CHECK(CPU_COUNT(&pinned) == 1);
  CHECK(CPU_ISSET(cpu, &pinned));
  const cpu_set_t after = allowed_cpus();
  CHECK(CPU_EQUAL(&before, &after));
}

TEST_CASE("a reactor_thread that cannot start says why") {
  for (const unsigned cpu : {60'000U, ~0U}) {
    CHECK(mentions(thrown_by([&] { reactor_thread({.cpu = cpu}); }),
                   "cannot be pinned to CPU " + std::to_string(cpu)));
  }
  CHECK(thrown_by([] { reactor_thread{std::unique_ptr<reactor>()}; }) == errc::invalid_argument);
}

REACTOR_CASE("a forked child is refused its parent's reactor_thread, and may destroy it") {
  std::optional<reactor_thread> worker(std::in_place, make(kind));
  CHECK(run_forked([&] {
          expect_in(thrown_by([&] { worker->block_on(throw_at_once()); }).message(), "fork");
          worker.reset();
        }) == 0);
  must(worker->block_on(worker->reactor().schedule()));
}
