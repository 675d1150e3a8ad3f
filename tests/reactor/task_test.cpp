#include <stdexcept>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<int> at_once(int value) { co_return value; }
task<int> nested(int depth) {
  if (depth == 0) co_return 0;
  co_return 1 + co_await nested(depth - 1);
}

task<> throw_after(reactor& loop, std::chrono::milliseconds delay, const char* text) {
  (void)co_await loop.sleep_for(delay);
  throw std::runtime_error(text);
}

task<> sleep_into(reactor& loop, std::chrono::nanoseconds delay, std::optional<error>& outcome) {
  outcome = failure_of(co_await loop.sleep_for(delay));
}

template <class T>
task<std::string> thrown_by(task<T> work) {
  try {
    co_await work;
  } catch (const std::exception& problem) {
    co_return problem.what();
  }
  co_return "";
}

foreign add_up(int count, int& total) {
  for (int i = 0; i < count; ++i) total += co_await at_once(1);
}

}  // namespace

TASK_CASE("the stack stays flat through a million awaits, and through deep nesting",
          reactor& loop) {
  int total = 0;
  for (int i = 0; i < 1'000'000; ++i) total += co_await at_once(1);
  CHECK(total == 1'000'000);
  CHECK(co_await nested(200'000) == 200'000);
  event open(loop);
  open.set();
  for (int i = 0; i < 200'000; ++i) must(co_await open.wait());
}

TEST_CASE("a foreign coroutine awaits tasks on a flat stack too") {
  int total = 0;
  CHECK(add_up(1'000'000, total).done());
  CHECK(total == 1'000'000);
}

TASK_CASE("a task passes its stop token down, unless it is shielded", reactor& loop) {
  std::stop_source stop;
  std::optional<error> stopped;
  std::optional<error> shielded;
  auto children = tasks(sleep_into(loop, 1h, stopped), sleep_into(loop, 5ms, shielded).shielded());
  loop.spawn(
      [](std::stop_source source) -> task<> { co_return (void) source.request_stop(); }(stop));
  co_await when_all(std::move(children)).stop_on(stop.get_token());
  CHECK(*stopped == errc::cancelled);
  CHECK_FALSE(shielded->code());
}

TASK_CASE("each schedule() lets what is ready go first", reactor& loop) {
  for (int round = 0; round < 3; ++round) {
    std::optional<error> ran;
    loop.spawn([](std::optional<error>& mark) -> task<> { co_return (void) mark.emplace(); }(ran));
    must(co_await loop.schedule());
    REQUIRE(ran.has_value());
  }
}

TASK_CASE("when_all waits for all, then rethrows the first exception", reactor& loop) {
  std::optional<error> slept;
  auto children = tasks(throw_after(loop, 20ms, "second"), throw_after(loop, 0ms, "first"),
                        sleep_into(loop, 30ms, slept));
  CHECK(co_await thrown_by(when_all(std::move(children))) == "first");
  CHECK_FALSE(slept.value().code());
  co_await when_all(tasks());
}

TASK_CASE("when_any gives the first index, once the rest have stopped", reactor& loop) {
  std::optional<error> slow;
  std::optional<error> quick;
  auto children = tasks(sleep_into(loop, 1h, slow), sleep_into(loop, 1ms, quick));
  CHECK(co_await when_any(std::move(children)) == 1);
  CHECK(slow.value() == errc::cancelled);
  CHECK(co_await thrown_by(when_any(tasks())) != "");
}

TASK_CASE("when_all of operations gives each one's result", reactor& loop) {
  const auto [first, second] =
      co_await when_all(loop.sleep_for(1ms), loop.sleep_for(1h).timeout(1ms));
  CHECK(first.has_value());
  CHECK(second.error() == errc::timed_out);
}

TASK_CASE("a task_group joins, rethrows, and stops with its joiner", reactor& loop) {
  task_group group(loop);
  co_await group.join();
  std::optional<error> slept;
  group.spawn(throw_after(loop, 1ms, "bad"));
  group.spawn(sleep_into(loop, 10ms, slept));
  CHECK(co_await thrown_by(group.join()) == "bad");
  CHECK_FALSE(slept.value().code());

  group.spawn(sleep_into(loop, 1h, slept));
  std::stop_source stop;
  stop.request_stop();
  co_await group.join().stop_on(stop.get_token());
  CHECK(*slept == errc::cancelled);
}

TASK_CASE("destroying a task_group stops its tasks", reactor& loop) {
  std::optional<error> slept;
  task_group(loop).spawn(sleep_into(loop, 1h, slept));
  co_await until(loop, [&] { return slept.has_value(); });
  CHECK(*slept == errc::cancelled);
}

REACTOR_CASE("run gives the task's value, stops spawned tasks, and can be called again") {
  const auto loop = make(kind);
  std::optional<error> slept;
  loop->spawn(sleep_into(*loop, 1h, slept));
  CHECK(loop->run(at_once(7)) == 7);
  CHECK(slept.value() == errc::cancelled);
  loop->run(sleep_into(*loop, 1ms, slept));
  CHECK_FALSE(slept->code());
}

REACTOR_CASE("an exception leaves run, from the main task or a spawned one") {
  const auto loop = make(kind);
  CHECK_THROWS_WITH(loop->run(throw_after(*loop, 0ms, "main")), "main");
  std::optional<error> slept;
  loop->spawn(throw_after(*loop, 1ms, "spawned"));
  CHECK_THROWS_WITH(loop->run(sleep_into(*loop, 1h, slept)), "spawned");
  CHECK(slept.value() == errc::cancelled);
}

TASK_CASE("run inside run is refused", reactor& loop) {
  CHECK_THROWS_AS(loop.run(at_once(1)), failure);
  co_return;
}
