#include <boost/asio.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>

#include <thread>

#include <cordma/asio.hpp>

#include "tests/support/counting.hpp"
#include "tests/support/harness.hpp"

using namespace test;
namespace asio = boost::asio;

namespace {

struct asio_fixture {
  void run(asio::awaitable<void> work) {
    auto ended = asio::co_spawn(io, std::move(work), asio::use_future);
    io.run();
    REQUIRE(ended.wait_for(0s) == std::future_status::ready);
    ended.get();
  }

  asio::io_context io;
  asio_reactor loop{io};
};

task<int> answer_after(reactor& loop, std::chrono::nanoseconds delay) {
  must(co_await loop.sleep_for(delay));
  co_return 42;
}

}  // namespace

TEST_CASE_FIXTURE(asio_fixture, "an awaitable awaits operations directly, with || and tasks") {
  const auto body = [&]() -> asio::awaitable<void> {
    using namespace asio::experimental::awaitable_operators;
    must(co_await loop.sleep_for(1ms));
    CHECK(failure_of(co_await loop.sleep_for(1h).timeout(1ms)) == errc::timed_out);
    asio::steady_timer timer(io, 1ms);
    const auto winner =
        co_await (loop.sleep_for(1h)(asio::use_awaitable) || timer.async_wait(asio::use_awaitable));
    CHECK(winner.index() == 1);
    CHECK(co_await async_run(loop, answer_after(loop, 1ms), asio::use_awaitable) == 42);
  };
  run(body());
}

TEST_CASE_FIXTURE(asio_fixture, "an awaitable's operations allocate nothing in steady state") {
  const auto body = [&]() -> asio::awaitable<void> {
    event open(loop);
    open.set();
    std::size_t before = 0;
    for (int round = 0; round < 300; ++round) {
      if (round == 100) before = allocations();
      must(co_await open.wait());
      must(co_await loop.sleep_for(50us));
    }
    CHECK(allocations() == before);
  };
  run(body());
}

TEST_CASE_FIXTURE(asio_fixture, "a handler never runs inside the call that starts it") {
  event open(loop);
  open.set();
  int calls = 0;
  open.wait()([&](result<>) {
    open.wait()([&](result<>) { ++calls; });
    CHECK(calls++ == 0);
  });
  connection().flush()(asio::bind_executor(
      io, [&](result<> outcome) { CHECK(outcome.error() == errc::invalid_argument); }));
  CHECK(calls == 0);
  io.run();
  CHECK(calls == 2);
}

TEST_CASE_FIXTURE(asio_fixture, "a deferred operation starts only when it is called") {
  semaphore permits(loop, 1);
  auto later = permits.acquire()(asio::deferred);
  auto first = permits.acquire()(asio::use_future);
  io.run();
  CHECK(first.get().has_value());
  permits.release();
  auto second = std::move(later)(asio::use_future);
  io.restart();
  io.run();
  CHECK(second.get().has_value());
}

TEST_CASE_FIXTURE(asio_fixture, "a cancellation slot cancels an operation, and stops a task") {
  asio::cancellation_signal for_operation;
  asio::cancellation_signal for_task;
  auto slept =
      loop.sleep_for(1h)(asio::bind_cancellation_slot(for_operation.slot(), asio::use_future));
  std::exception_ptr thrown;
  async_run(loop, answer_after(loop, 1h),
            asio::bind_cancellation_slot(
                for_task.slot(), [&](std::exception_ptr escaped, int) { thrown = escaped; }));
  io.poll();
  for_operation.emit(asio::cancellation_type::total);
  for_task.emit(asio::cancellation_type::terminal);
  io.run();
  CHECK(slept.get().error() == errc::cancelled);
  CHECK_THROWS_WITH(std::rethrow_exception(thrown), "sleep_for: cancelled");
  for_operation.emit(asio::cancellation_type::total);  // The slot was cleared.
}

TEST_CASE_FIXTURE(asio_fixture, "a pending operation keeps run() from returning; nothing else") {
  const context idle(loop);
  event signal(loop);
  io.run();
  auto waited = signal.wait()(asio::use_future);
  io.restart();
  io.poll();
  CHECK_FALSE(io.stopped());
  signal.set();
  io.run();
  CHECK(waited.get().has_value());
}

TEST_CASE_FIXTURE(asio_fixture, "a busy task does not starve the host's handlers") {
  bool fired = false;
  asio::steady_timer timer(io, 1ms);
  timer.async_wait([&](auto) { fired = true; });
  const auto busy = [&]() -> task<> {
    while (!fired) must(co_await loop.schedule());
  };
  loop.run(busy());
  CHECK(fired);
  CHECK_FALSE(io.stopped());
}

TEST_CASE_FIXTURE(asio_fixture, "an exception from a spawned task leaves io.run()") {
  std::stop_source stop;
  stop.request_stop();
  const auto fail = [&]() -> task<> { co_await answer_after(loop, 1h); };
  loop.spawn(fail(), stop.get_token());
  CHECK_THROWS_AS(io.run(), failure);
}

TEST_CASE("a handler runs on its own executor, though the reactor is a uring one elsewhere") {
  uring_reactor loop;
  event finished(loop);
  const auto serve = [&]() -> task<> { must(co_await finished.wait()); };
  asio::io_context io;  // It outlives that thread, which may still be within its last post.
  const std::jthread reactor_thread([&] { loop.run(serve()); });
  const auto body = [&]() -> asio::awaitable<void> {
    for (int i = 0; i < 1000; ++i) {
      must(co_await loop.schedule());
      REQUIRE(io.get_executor().running_in_this_thread());
    }
    loop.spawn([](event& signal) -> task<> { co_return signal.set(); }(finished));
  };
  auto ended = asio::co_spawn(io, body(), asio::use_future);
  io.run();
  ended.get();
}

TEST_CASE("a reactor on a strand serves an io_context with several threads") {
  asio::thread_pool threads(2);
  asio_reactor loop(asio::make_strand(threads));
  int total = 0;
  const auto add = [&]() -> task<> {
    for (int i = 0; i < 200; ++i) {
      must(co_await loop.sleep_for(10us));
      ++total;
    }
  };
  auto first = async_run(loop, add(), asio::use_future);
  auto second = async_run(loop, add(), asio::use_future);
  first.get();
  second.get();
  CHECK(total == 400);
  CHECK_THROWS_AS(loop.run(add()), failure);
}

TEST_CASE("destroying the reactor first cancels its handlers") {
  asio::io_context io;
  auto loop = std::make_unique<asio_reactor>(io);
  error slept;
  loop->sleep_for(1h)([&](result<> outcome) { slept = outcome.error(); });
  auto answered = async_run(*loop, answer_after(*loop, 1h), asio::use_future);
  io.poll();
  loop.reset();
  io.run();
  CHECK(slept == errc::cancelled);
  CHECK_THROWS_AS(answered.get(), failure);
}

TEST_CASE("a slot may still be emitted after its handler was dropped") {
  asio::cancellation_signal signal;
  const auto held = std::make_shared<int>();
  uring_reactor{}.sleep_for(1h)(asio::bind_cancellation_slot(signal.slot(), [held](result<>) {}));
  signal.emit(asio::cancellation_type::terminal);
  CHECK(held.use_count() == 1);
}

TASK_CASE("a cancellation that overtakes a start from another thread is kept", reactor& loop) {
  asio::cancellation_signal signal;
  std::optional<error> outcome;
  std::jthread([&] {
    loop.sleep_for(1h)(asio::bind_cancellation_slot(
        signal.slot(), [&](result<> slept) { outcome = slept.error(); }));
  }).join();
  signal.emit(asio::cancellation_type::terminal);
  co_await until(loop, [&] { return outcome.has_value(); });
  CHECK(*outcome == errc::cancelled);
}

TEST_CASE("a handler with no executor or reactor stays on the caller's thread") {
  std::thread::id ran_on;
  connection().flush()([&](result<>) { ran_on = std::this_thread::get_id(); });
  CHECK(ran_on == std::this_thread::get_id());
}

TEST_CASE("destroying the io_context first destroys the handlers") {
  auto io = std::make_unique<asio::io_context>();
  asio_reactor loop(*io);
  const auto held = std::make_shared<int>();
  loop.sleep_for(1h)([held](result<>) { FAIL("it ran"); });
  io->poll();
  io.reset();
  CHECK(held.use_count() == 1);
}

TEST_CASE("a reactor may be destroyed by the awaitable that it has just resumed") {
  asio::io_context io;
  const auto body = [&]() -> asio::awaitable<int> {
    asio_reactor loop(co_await asio::this_coro::executor);
    const context owner(loop);
    must(co_await loop.sleep_for(1ms));
    co_return 7;
  };
  auto ended = asio::co_spawn(io, body(), asio::use_future);
  io.run();
  CHECK(ended.get() == 7);
}
