// An operation that the reactor finishes while the thread that started it is still in the await.
#include <atomic>
#include <thread>

#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

struct resumes {
  std::atomic<int> count = 0;
  error cause;
};

// Its await_suspend does not return until the coroutine has gone on, and has destroyed the awaiter.
struct overtaken {
  bool await_ready() const { return false; }
  bool await_suspend(std::coroutine_handle<> caller) {
    const std::atomic<int>& count = seen.count;
    if (!inner.await_suspend(caller)) return false;
    count.wait(0);
    return true;
  }
  result<connection> await_resume() { return inner.await_resume(); }

  op<connection>::awaiter inner;
  resumes& seen;
};

foreign await_overtaken(op<connection> operation, resumes& seen, std::thread::id& resumed_on) {
  {
    overtaken waiting{std::move(operation).operator co_await(), seen};
    seen.cause = failure_of(co_await waiting);
  }
  resumed_on = std::this_thread::get_id();
  ++seen.count;
  seen.count.notify_one();
}

}  // namespace

SCRIPTED_CASE("an operation that ends before await_suspend returns resumes exactly once") {
  const bool post_fails =
      each_of(std::array{"the post works", "the post fails"}) == "the post fails";
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  if (post_fails) stand_in::fail({.call = "ibv_post_recv"});
  resumes seen;
  std::thread::id resumed_on;
  std::optional<foreign> frame;
  {
    const std::jthread starter(
        [&] { frame.emplace(await_overtaken(request.accept(t.context), seen, resumed_on)); });
    co_await until(t.loop, [&] { return seen.count != 0; });
  }
  co_await settle(t.loop);
  CHECK(seen.count == 1);
  CHECK(resumed_on == std::this_thread::get_id());
  CHECK(seen.cause == (post_fails ? errc::device_error : errc{}));
  CHECK(failure_of(co_await dialing.outcome()) == (post_fails ? errc::rejected : errc{}));
}
