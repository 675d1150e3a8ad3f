// Each exception that leaves a handler or a spawned task comes out of the loop.
#include <boost/asio/io_context.hpp>
#include <poll.h>

#include <stdexcept>

#include <cordma/asio.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

void throw_from_handler(reactor& loop, const char* words) {
  loop.schedule()([words](const result<>&) { throw std::runtime_error(words); });
}

task<> throw_from_task(const char* words) {
  throw std::runtime_error(words);
  co_return;
}

task<> wait_for_stop(reactor& loop) { must(co_await loop.sleep_for(1h)); }

bool has_work(uring_reactor& loop) {
  pollfd handle{loop.native_handle(), POLLIN, 0};
  return poll(&handle, 1, 10'000) == 1;
}

}  // namespace

TEST_CASE("exceptions of one turn each leave io.run(), in order") {
  boost::asio::io_context io;
  asio_reactor loop(io);
  throw_from_handler(loop, "first");
  throw_from_handler(loop, "second");
  loop.spawn(throw_from_task("third"));
  loop.spawn(throw_from_task("fourth"));
  for (const char* words : {"first", "second", "third", "fourth"}) {
    CHECK_THROWS_WITH(io.run(), words);
  }
  CHECK_NOTHROW(io.run());
}

TEST_CASE("exceptions of one turn each leave poll(), and its descriptor announces the next") {
  uring_reactor loop;
  throw_from_handler(loop, "first");
  throw_from_handler(loop, "second");
  CHECK_THROWS_WITH(loop.poll(), "first");
  CHECK(has_work(loop));
  CHECK_THROWS_WITH(loop.poll(), "second");
  CHECK(loop.poll() == 0);
}

REACTOR_CASE("run() throws one handler's exception at a time, and none of a task that it stopped") {
  const auto loop = make(kind);
  for (const char* words : {"first", "second", "third"}) throw_from_handler(*loop, words);
  for (const char* words : {"first", "second", "third"}) {
    CHECK_THROWS_WITH(loop->run(wait_for_stop(*loop)), words);
  }
  CHECK_NOTHROW(loop->run([]() -> task<> { co_return; }()));
}

TEST_CASE("the exceptions that run() could not throw leave io.run()") {
  boost::asio::io_context io;
  asio_reactor loop(io);
  for (const char* words : {"first", "second", "third"}) throw_from_handler(loop, words);
  CHECK_THROWS_WITH(loop.run(wait_for_stop(loop)), "first");
  CHECK_THROWS_WITH(io.run(), "second");
  CHECK_THROWS_WITH(io.run(), "third");
}

TEST_CASE("the exception of a handler that has destroyed its reactor leaves io.run()") {
  boost::asio::io_context io;
  auto loop = std::make_unique<asio_reactor>(io);
  loop->schedule()([&](const result<>&) {
    loop.reset();
    throw std::runtime_error("last");
  });
  CHECK_THROWS_WITH(io.run(), "last");
}
