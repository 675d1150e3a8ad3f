// asio::cancel_after and cancel_at, which came with Boost 1.86.
#include <boost/version.hpp>

#if BOOST_VERSION >= 108600

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancel_after.hpp>
#include <boost/asio/cancel_at.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_future.hpp>

#include <atomic>
#include <thread>

#include "tests/stream/stream_bed.hpp"

using namespace test;

namespace {

struct timed_bed : stream_bed {
  void run(asio::awaitable<void> work) {
    auto ended = asio::co_spawn(io, std::move(work), asio::use_future);
    io.restart();
    io.run();  // A timer that outlived its operation would hold it for an hour.
    ended.get();
  }

  ends both = loop.run(t.connect());
};

std::chrono::steady_clock::time_point soon() { return std::chrono::steady_clock::now() + 5ms; }

task<std::string> next_text(connection& peer) {
  const message next = must(co_await peer.recv());
  co_return text_of(next.bytes());
}

}  // namespace

TEST_CASE_FIXTURE(timed_bed, "cancel_after and cancel_at end an op, and the connection goes on") {
  const auto body = [&]() -> asio::awaitable<void> {
    const auto began = std::chrono::steady_clock::now();
    auto got = co_await both.server.recv()(asio::cancel_after(5ms, asio::use_awaitable));
    CHECK(got.error() == errc::cancelled);
    CHECK(std::chrono::steady_clock::now() - began >= 5ms);
    got = co_await both.server.recv()(asio::cancel_after(5ms));
    CHECK(got.error() == errc::cancelled);
    got = co_await both.server.recv()(asio::cancel_at(soon()));
    CHECK(got.error() == errc::cancelled);
    asio::steady_timer own(io);
    got = co_await both.server.recv()(asio::cancel_after(own, 5ms, asio::cancellation_type::total));
    CHECK(got.error() == errc::cancelled);

    must(co_await both.client.send(bytes_of("in time"))(asio::cancel_after(1h)));
    got = co_await both.server.recv()(asio::cancel_after(1h));
    CHECK(text_of(got.value().bytes()) == "in time");
  };
  run(body());
  loop.run(expect_healthy(both));
}

TEST_CASE_FIXTURE(timed_bed, "cancel_after and cancel_at end a stream's calls, and it goes on") {
  const auto body = [&]() -> asio::awaitable<void> {
    std::string text(4, '\0');
    const auto into = asio::buffer(text);
    const std::tuple<error_code, std::size_t> aborted(asio::error::operation_aborted, 0);
    auto got = co_await server.async_read_some(into, asio::cancel_after(5ms, asio::as_tuple));
    CHECK(got == aborted);
    got = co_await server.async_read_some(into, asio::cancel_at(soon()))(asio::as_tuple);
    CHECK(got == aborted);
    got = co_await asio::async_read(server, into, asio::cancel_after(5ms, asio::as_tuple));
    CHECK(got == aborted);

    std::size_t written = 0;
    for (got = {}; got != aborted; written += std::get<1>(got)) {  // until the credits run out
      REQUIRE_FALSE(std::get<0>(got));
      got = co_await client.async_write_some(asio::buffer("x", 1),
                                             asio::cancel_after(50ms, asio::as_tuple));
    }
    text.resize(written);
    co_await asio::async_read(server, asio::buffer(text), asio::cancel_after(1h));
    CHECK(text == std::string(written, 'x'));
  };
  run(body());
  CHECK_FALSE(write(client, "next"));
  CHECK(read(server, 4) == "next");
}

TEST_CASE_FIXTURE(timed_bed, "cancel_after and cancel_at stop async_run's task") {
  const auto body = [&]() -> asio::awaitable<void> {
    CHECK_THROWS_WITH(co_await async_run(loop, next_text(both.server), asio::cancel_after(5ms)),
                      "recv: cancelled");
    CHECK_THROWS_WITH(co_await async_run(loop, next_text(both.server),
                                         asio::cancel_at(soon(), asio::use_awaitable)),
                      "recv: cancelled");
    must(co_await both.client.send(bytes_of("in time")));
    const auto text = co_await async_run(loop, next_text(both.server), asio::cancel_after(1h));
    CHECK(text == "in time");
    co_await async_run(loop, expect_healthy(both), asio::cancel_after(1h));
  };
  run(body());
}

// Asio's timer and the operation share state that has no lock, so both must end on one thread.
static task<> expect_handlers_on_the_reactor(bed& t) {
  ends both = co_await t.connect();
  const auto home = std::this_thread::get_id();
  std::vector<error> outcomes;
  const auto note = [&](const auto& outcome) {
    CHECK(std::this_thread::get_id() == home);
    outcomes.push_back(outcome.error());
  };
  both.server.recv()(asio::cancel_after(5ms, note));
  co_await until(t.loop, [&] { return outcomes.size() == 1; });
  CHECK(outcomes[0] == errc::cancelled);

  for (int i = 0; i < 100; ++i) t.loop.schedule()(asio::cancel_after(1h, note));
  async_run(t.loop, expect_healthy(both), asio::cancel_after(1h, [&](std::exception_ptr escaped) {
              CHECK_FALSE(escaped);
              note(result<>());
            }));
  co_await until(t.loop, [&] { return outcomes.size() == 102; });
}

TEST_CASE("under cancel_after, a handler with no executor runs on the reactor, of either kind") {
  run_on(reactor_kind::asio, expect_handlers_on_the_reactor);
  run_on(reactor_kind::uring, expect_handlers_on_the_reactor);
}

TEST_CASE("a reactor that goes before the timer of cancel_after lets go of the handler") {
  auto held = std::make_shared<int>();
  const std::weak_ptr<int> watched = held;
  uring_reactor{}.sleep_for(1h)(asio::cancel_after(5ms, [held = std::move(held)](result<>) {}));
  uring_reactor other;
  other.run(until(other, [&] { return watched.expired(); }));
  CHECK(watched.expired());
}

TEST_CASE("under cancel_after, an operation with no reactor calls each handler once") {
  constexpr int count = 20'000;
  std::atomic<int> refused = 0;
  auto held = std::make_shared<int>();
  const std::weak_ptr<int> watched = held;
  connection empty;
  for (int i = 0; i < count; ++i) {
    empty.recv()(asio::cancel_after(i % 2 * 1h, [&refused, held](const result<message>& got) {
      if (got.error() == errc::invalid_argument) ++refused;
    }));
  }
  held.reset();
  uring_reactor loop;
  loop.run(until(loop, [&] { return watched.expired(); }));
  CHECK(refused == count);
}

TEST_CASE("a deferred operation that outlives its reactor still ends under cancel_after") {
  auto later = [] {
    uring_reactor loop;
    bed t(loop);
    return loop.run(t.connect()).server.recv()(asio::deferred);
  }();
  asio::io_context io;
  error cause;
  std::move(later)(asio::cancel_after(
      1h, asio::bind_executor(io, [&](const result<message>& got) { cause = got.error(); })));
  io.run();
  CHECK(cause == errc::cancelled);
}

TEST_CASE("an awaitable has cancel_after on a reactor that is not Asio's") {
  asio::io_context io;
  reactor_thread elsewhere;
  const auto body = [&]() -> asio::awaitable<void> {
    const auto slept = co_await elsewhere.reactor().sleep_for(1h)(asio::cancel_after(5ms));
    CHECK(slept.error() == errc::cancelled);
    must(co_await elsewhere.reactor().schedule()(asio::cancel_after(1h)));
    CHECK(io.get_executor().running_in_this_thread());
  };
  auto ended = asio::co_spawn(io, body(), asio::use_future);
  io.run();
  ended.get();
}

#endif
