#include <poll.h>
#include <sys/syscall.h>

#include <cordma/asio.hpp>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> nap(reactor& loop, bool& woke) {
  must(co_await loop.sleep_for(5ms));
  must(co_await loop.schedule());
  woke = true;
}

const role without_uring("without_uring", [](const std::string&) {
  refuse_system_call(SYS_io_uring_setup);
  std::string refusal;
  try {
    const uring_reactor refused;
  } catch (const failure& problem) {
    refusal = problem.what();
  }
  expect_in(refusal, "use make_reactor()");
  const auto fallback = make_reactor();
  bool woke = false;
  fallback->run(nap(*fallback, woke));
});

}  // namespace

TEST_CASE("another event loop can drive a uring_reactor through its handle") {
  uring_reactor loop;
  bool woke = false;
  loop.spawn(nap(loop, woke));
  pollfd handle{loop.native_handle(), POLLIN, 0};
  int polls = 0;
  for (; polls < 100; ++polls) {
    if (poll(&handle, 1, -1) == 1) loop.poll();
    if (woke) break;
  }
  CHECK(polls <= 8);
  while (loop.poll() != 0) {
  }
  CHECK(poll(&handle, 1, 0) == 0);
}

TEST_CASE("where io_uring is refused, the error says so and make_reactor falls back") {
  CHECK(child(without_uring, "").wait() == 0);
  const auto chosen = make_reactor();
  CHECK(detail::reactor_access::scheduler_of(*chosen)->loop().asio_executor() == nullptr);
}

// Under ASan, this shows an operation that stays in a list of the scheduler's once it is freed.
TEST_CASE("a forked child may destroy a reactor with tasks that are ready") {
  auto loop = std::make_unique<uring_reactor>();
  loop->spawn([]() -> task<> { co_return; }());
  loop->spawn([](reactor& own) -> task<> { must(co_await own.schedule()); }(*loop));
  loop->poll();
  CHECK(run_forked([&] { loop.reset(); }) == 0);
}
