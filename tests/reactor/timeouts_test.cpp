// What a timeout costs while it does not fire.
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cordma/asio.hpp>

#include "tests/support/counting.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

thread_local int timer_settings = 0;

task<> wait_again_and_again(event& tick, int& rounds) {
  for (;; ++rounds) {
    const auto woken = co_await tick.wait().timeout(1h);
    if (!woken) co_return;
    tick.reset();
  }
}

// The reactor goes idle in each round, with a later deadline than before.
void expect_free_timeouts(reactor& loop, const std::function<void()>& poll) {
  event tick(loop);
  int rounds = 0;
  loop.spawn(wait_again_and_again(tick, rounds));
  const auto play = [&](int count) {
    for (; count != 0; --count) {
      tick.set();
      poll();
    }
  };
  timer_settings = 0;
  play(10);
  REQUIRE(timer_settings != 0);
  timer_settings = 0;
  play(100);
  CHECK(rounds == 110);
  CHECK(timer_settings == 0);
}

}  // namespace

// It wins over the C library's, for Asio and for cordma alike.
extern "C" int timerfd_settime(int fd, int flags, const itimerspec* value,
                               itimerspec* earlier) noexcept {
  ++timer_settings;
  return static_cast<int>(syscall(SYS_timerfd_settime, fd, flags, value, earlier));
}

TEST_CASE("a timeout that does not fire sets no kernel timer under poll()") {
  uring_reactor loop;
  expect_free_timeouts(loop, [&] { loop.poll(); });
}

#ifndef BOOST_ASIO_HAS_IO_URING_AS_DEFAULT
TEST_CASE("a timeout that does not fire sets no kernel timer on Asio") {
  boost::asio::io_context io;
  asio_reactor loop(io);
  expect_free_timeouts(loop, [&] { io.poll(); });
}
#endif

TASK_CASE("a timeout that waits and does not fire allocates nothing", reactor& loop) {
  event tick(loop);
  int rounds = 0;
  loop.spawn(wait_again_and_again(tick, rounds));
  std::size_t before = 0;
  for (int round = 0; round < 100; ++round) {
    if (round == 10) before = allocations();
    tick.set();
    must(co_await loop.schedule());
  }
  CHECK(allocations() == before);
  CHECK(rounds == 100);
}
