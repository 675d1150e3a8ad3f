// Connections from Asio's side.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_future.hpp>

#include <thread>

#include <cordma/asio.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/counting.hpp"

using namespace test;
namespace asio = boost::asio;

namespace {

struct connected {
  void run(asio::awaitable<void> work) {
    auto ended = asio::co_spawn(io, std::move(work), asio::use_future);
    io.run();
    ended.get();
  }

  // Whether run() would go on.
  bool has_work() {
    io.restart();
    io.run_for(300ms);
    return !io.stopped();
  }

  asio::io_context io;
  asio_reactor loop{io};
  bed t{loop};
  ends both = loop.run(t.connect());
};

}  // namespace

TEST_CASE_FIXTURE(connected, "an awaitable is on the fast path too") {
  constexpr std::size_t count = 4096;
  const auto send = [&]() -> asio::awaitable<void> {
    const auto bytes = pattern(64, 0);
    for (std::size_t i = 0; i < count; ++i) must(co_await both.client.send(bytes));
  };
  const auto receive = [&]() -> asio::awaitable<void> {
    for (std::size_t i = 0; i < count; ++i) must(co_await both.server.recv());
    // Asio allocates for its first timer, which the reactor sets only once it has had to sleep.
    asio::steady_timer first(io, 0s);
    co_await first.async_wait(asio::use_awaitable);
    std::size_t before = 0;
    for (int i = 0; i < 200; ++i) {
      if (i == 50) before = allocations();
      must(co_await both.server.send(bytes_of("ping")));
      must(co_await both.client.recv());
    }
    CHECK(allocations() == before);
  };
  asio::co_spawn(io, send(), asio::detached);
  run(receive());
  const std::size_t per_post = is_iwarp(both.client) ? 8 : 16;  // It must also ask for credits.
  CHECK(both.client.stats().posts <= count / per_post + 200);   // and one repost for each ping
}

TEST_CASE_FIXTURE(connected, "an awaitable goes on at once, but not for ever") {
  const auto body = [&]() -> asio::awaitable<void> {
    semaphore permits(loop, 1000);
    must(co_await loop.schedule());
    const turn_counter counter(loop);
    for (int i = 0; i < 1000; ++i) must(co_await permits.acquire());
    CHECK(counter.turns == 1000 / detail::scheduler::operations_per_resume);
    CHECK(failure_of(co_await permits.acquire().timeout(1ms)) == errc::timed_out);
    CHECK(failure_of(co_await both.client.recv(slice())) == errc::invalid_argument);
    const shared_memory far =
        co_await async_run(loop, t.share(both.server, 8, rights::read), asio::use_awaitable);
    const buffer near = t.allocate_pattern(8, 1);
    must(co_await both.client.read(near, far.region));
    CHECK(is_zero(near.bytes()));
  };
  run(body());
}

TEST_CASE_FIXTURE(connected, "racing awaitables that await recv directly take one message") {
  const auto take = [](connection& peer) -> asio::awaitable<void> {
    must(co_await peer.recv().timeout(10s));
  };
  const auto body = [&]() -> asio::awaitable<void> {
    using namespace asio::experimental::awaitable_operators;
    for (int i = 0; i < 20; ++i) must(co_await both.client.send(bytes_of("one")));
    for (std::uint64_t taken = 1; taken <= 20; ++taken) {
      must(co_await loop.schedule());  // It starts the race within a turn.
      co_await (take(both.server) || take(both.server));
      REQUIRE(both.server.stats().messages_received == taken);
    }
  };
  run(body());
}

TEST_CASE_FIXTURE(connected, "a recv that loses a || race leaves the next message") {
  const auto body = [&]() -> asio::awaitable<void> {
    using namespace asio::experimental::awaitable_operators;
    asio::steady_timer timer(io, 5ms);
    const auto winner =
        co_await (both.server.recv()(asio::use_awaitable) || timer.async_wait(asio::use_awaitable));
    CHECK(winner.index() == 1);
    must(co_await both.client.send(bytes_of("kept")));
    const message next = must(co_await both.server.recv());
    CHECK(text_of(next.bytes()) == "kept");
  };
  run(body());
}

TEST_CASE_FIXTURE(connected, "only a terminal cancellation may abort the connection") {
  ends direct = loop.run(t.connect({.recv_depth = 0, .cancel_grace = 0ms}));
  const buffer into = t.allocate(10);
  asio::cancellation_signal signal;
  std::optional<error> outcome;
  direct.server.recv(into)(asio::bind_cancellation_slot(
      signal.slot(), [&](result<received> got) { outcome = got.error(); }));
  signal.emit(asio::cancellation_type::total | asio::cancellation_type::partial);
  if (can_withdraw(direct.server)) {  // Nothing is posted there, so any cancellation is harmless.
    io.run();
    CHECK(outcome.value() == errc::cancelled);
    return;
  }
  CHECK(has_work());
  CHECK_FALSE(outcome);
  signal.emit(asio::cancellation_type::terminal);
  io.run();
  CHECK(mentions(outcome.value(), "the connection was aborted"));
}

TEST_CASE_FIXTURE(connected, needs_back_pressure *
                                 "undelivered sends, exposures and closings keep run() going") {
  const listener listening = t.listen();
  io.run();
  {
    const shared_memory far = loop.run(t.share(both.server, 8, rights::read));
    CHECK(has_work());
  }
  io.run();
  const std::size_t accepted = loop.run(t.stall(both.client));
  CHECK(has_work() == (both.client.stats().in_flight != 0));
  both.client = {};
  async_run(loop, expect_patterns(both.server, accepted, 8192), asio::detached);
  io.restart();
  io.run();
  CHECK(both.server.stats().messages_received == accepted);
}

TEST_CASE_FIXTURE(connected, "run() returns after a close, though the connection is kept") {
  const auto body = [&]() -> asio::awaitable<void> {
    must(co_await both.client.send(bytes_of("last")));
    must(co_await both.client.flush());
    must(co_await both.client.close());
  };
  run(body());
  CHECK(io.stopped());
}

TEST_CASE("a handler that owns its connection can be dropped with the reactor") {
  auto loop = std::make_unique<uring_reactor>();
  bed t(*loop);
  auto both = std::make_shared<ends>(loop->run(t.connect()));
  both->client.recv()([both](result<message>) {});
  both->server.recv()([both](result<message>) {});
  const std::weak_ptr<ends> watched = std::exchange(both, nullptr);
  loop.reset();
  CHECK(watched.expired());
}

TEST_CASE_FIXTURE(connected, "another thread starts operations with a token, in order") {
  std::vector<std::vector<std::byte>> messages;
  for (std::size_t number = 0; number < 300; ++number) messages.push_back(pattern(50, number));
  const std::jthread other([&] {
    for (const auto& each : messages) both.client.send(each)(asio::detached);
  });
  loop.run(expect_patterns(both.server, 300, 50));
}
