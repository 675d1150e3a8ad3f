// The library during exit: in a static destructor, and on threads that still run.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <latch>
#include <thread>

#include "tests/support/bed.hpp"
#include "tests/support/channels.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

task<> send_long_message(bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer memory = t.allocate_pattern(100'000, 1);
  auto [sent, got] = co_await when_all(both.client.send(memory), both.server.recv());
  must(std::move(sent));
  if (!holds_pattern(must(std::move(got)).bytes(), 100'000, 1)) throw std::runtime_error("damaged");
  expect_in(failure_of(co_await both.server.recv().timeout(0s)).message(), "timed out");
}

void use_each_part() {
  for (const reactor_kind kind : {reactor_kind::uring, reactor_kind::asio}) {
    run_on(kind, send_long_message);
  }
}

// The object is made before anything of the library's, and so is destroyed after it.
const role uses_it_in_a_static_destructor("uses_it_in_a_static_destructor", [](const std::string&) {
  static const struct last_user {
    ~last_user() { use_each_part(); }
  } last;
  use_each_part();
});

task<> connect_again_and_again(reactor& loop, std::latch& under_way) {
  bed t(loop);
  for (bool is_first = true;; is_first = false) {
    ends both = co_await t.connect();
    must(co_await both.client.send(bytes_of("ping")));
    must(co_await both.server.recv());
    if (is_first) under_way.count_down();
  }
}

// exit flushes the streams last of all. This one gives the threads time to meet what it destroyed.
void leave_a_slow_stream_unflushed() {
  const auto write_slowly = [](void*, const char*, std::size_t size) {
    std::this_thread::sleep_for(100ms);
    return static_cast<ssize_t>(size);
  };
  std::fputs("goodbye", fopencookie(nullptr, "w", {.write = write_slowly}));
}

const role exits_while_reactors_run("exits_while_reactors_run", [](const std::string&) {
  std::latch under_way(2);
  const std::array<reactor_thread, 2> threads{reactor_thread(make(reactor_kind::uring)),
                                              reactor_thread(make(reactor_kind::asio))};
  for (const reactor_thread& each : threads) {
    each.reactor().spawn(connect_again_and_again(each.reactor(), under_way));
  }
  under_way.wait();
  leave_a_slow_stream_unflushed();
  std::exit(0);
});

}  // namespace

TEST_CASE("a static destructor can connect, allocate and read an error") {
  CHECK(child(uses_it_in_a_static_destructor, "").wait() == 0);
}

TEST_CASE("exit ends a process whose reactors are connecting and sending") {
  CHECK(child(exits_while_reactors_run, "").wait() == 0);
}
