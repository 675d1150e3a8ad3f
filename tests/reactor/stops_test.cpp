// Stop tokens add up, and only shielded() drops one.
#include <array>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> sleep_for_ever(reactor& loop, std::stop_token own, errc& outcome) {
  const auto slept = co_await loop.sleep_for(1h).stop_on(std::move(own));
  if (slept.error() == errc::cancelled) outcome = errc::cancelled;
}

task<> wait_shielded(event& go, std::stop_token own, std::optional<error>& outcome) {
  outcome = failure_of(co_await go.wait().stop_on(std::move(own)).shielded());
}

task<> pass_turns(reactor& loop) {
  for (int turn = 0; turn < 3; ++turn) must(co_await loop.schedule());
}

}  // namespace

REACTOR_CASE("run() stops a task and an operation that have tokens of their own") {
  const auto loop = make(kind);
  const std::stop_source never;
  errc of_task{}, of_operation{};
  loop->spawn(sleep_for_ever(*loop, {}, of_task).stop_on(never.get_token()));
  loop->spawn(sleep_for_ever(*loop, never.get_token(), of_operation));
  loop->run(pass_turns(*loop));
  CHECK(of_task == errc::cancelled);
  CHECK(of_operation == errc::cancelled);
}

TASK_CASE("each of the tokens of a task stops it", reactor& loop) {
  for (std::size_t chosen = 0; chosen < 4; ++chosen) {
    std::array<std::stop_source, 4> stops;
    errc outcome{};
    loop.spawn(sleep_for_ever(loop, stops[0].get_token(), outcome)
                   .stop_on(stops[1].get_token())
                   .stop_on(stops[2].get_token()),
               stops[3].get_token());
    co_await pass_turns(loop);
    REQUIRE(outcome == errc{});
    stops[chosen].request_stop();
    co_await pass_turns(loop);
    REQUIRE(outcome == errc::cancelled);
  }
}

TASK_CASE("each of the tokens of an operation in another coroutine type stops it", reactor& loop) {
  for (std::size_t chosen = 0; chosen < 3; ++chosen) {
    std::array<std::stop_source, 2> stops;
    started sleeping(
        loop, loop.sleep_for(1h).stop_on(stops[0].get_token()).stop_on(stops[1].get_token()));
    chosen < 2 ? void(stops[chosen].request_stop()) : sleeping.request_stop();
    CHECK(failure_of(co_await sleeping.outcome()) == errc::cancelled);
  }
}

TASK_CASE("shielded() drops the inherited token, and keeps those that were added", reactor& loop) {
  std::stop_source inherited, added;
  event go(loop);
  std::optional<error> of_operation;
  errc of_task{};
  loop.spawn(wait_shielded(go, added.get_token(), of_operation), inherited.get_token());
  loop.spawn(sleep_for_ever(loop, {}, of_task).shielded().stop_on(added.get_token()),
             inherited.get_token());
  inherited.request_stop();
  co_await pass_turns(loop);
  CHECK_FALSE(of_operation.has_value());
  CHECK(of_task == errc{});
  added.request_stop();
  co_await pass_turns(loop);
  CHECK(of_operation.value() == errc::cancelled);
  CHECK(of_task == errc::cancelled);
}
