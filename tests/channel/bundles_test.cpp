// Short messages that are sent in a row share a frame.
#include <thread>

#include "tests/channel/ways.hpp"
#include "tests/support/counting.hpp"

using namespace test;

TASK_CASE("a run of short messages takes few credits, and keeps its place among others", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const auto size_of = [](std::size_t number) { return number % 150 == 149 ? 9000 : number % 258; };
  for (std::size_t number = 0; number < 300; ++number) {
    const auto bytes = pattern(size_of(number), number);
    must(co_await both.client.send(bytes).timeout(10s));  // 29 credits, and nobody reads yet
  }
  must(co_await both.client.shutdown_send());
  for (std::size_t number = 0; number < 300; ++number) {
    co_await expect_message(t, both.server, number % 3 == 0, size_of(number), number);
  }
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  CHECK(both.server.stats().bytes_received == both.client.stats().bytes_sent);
}

TASK_CASE("a bundle is delivered when its channel is closed or destroyed in that turn", bed& t) {
  for (const bool is_destroyed : {false, true}) {
    channel_ends both = co_await connect_channels(t, {.send_depth = 1});
    co_await send_patterns(both.client, 20, 10);
    if (!is_destroyed) must(co_await both.client.close());
    both.client = {};
    co_await expect_patterns(both.server, 20, 10);
    CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  }
}

TASK_CASE("an abort ends a bundle on both sides at once", bed& t) {
  channel_ends both = co_await connect_channels(t);
  co_await send_patterns(both.server, 20, 10);
  co_await expect_patterns(both.client, 5, 10);
  must(co_await t.loop.schedule());
  co_await send_patterns(both.client, 5, 10);
  both.client.abort();
  CHECK(failure_of(co_await both.client.send(bytes_of("late"))) == errc::cancelled);
  CHECK(failure_of(co_await both.client.recv()) == errc::cancelled);
  CHECK(failure_of(co_await both.client.close()) == errc::cancelled);
}

TASK_CASE("a bundled message that does not fit its slice stays", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer small = t.allocate(9);
  co_await send_patterns(both.client, 4, 10);
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CHECK(failure_of(co_await both.server.recv(small)) == errc::message_too_large);
    co_await expect_message(t, both.server, false, 10, seed);
  }
}

TASK_CASE("bundled messages may be held in any number, and dropped on any thread", bed& t) {
  std::vector<message> held;
  {
    channel_ends both = co_await connect_channels(t);
    for (int round = 0; round < 2; ++round) {
      std::thread([&] { held.clear(); }).join();
      co_await send_patterns(both.client, 100, 40);
      while (held.size() < 100) held.push_back(must(co_await both.server.recv()));
    }
    must(co_await both.server.close());
  }
  must(co_await t.loop.schedule());
  for (std::size_t number = 0; number < held.size(); ++number) {
    REQUIRE(holds_pattern(held[number].bytes(), 40, number));
  }
  held.resize(10);
  std::thread([&] { held.clear(); }).join();
}

TASK_CASE("a half-read bundle survives being copied aside", bed& t) {
  channel_ends both = co_await connect_channels(t, {.recv_depth = 8});
  const auto trade = [](channel& peer) -> task<> {
    co_await send_patterns(peer, 10, 20);
    co_await expect_patterns(peer, 3, 20);
    co_await send_patterns(peer, 20, 1000);
    for (std::uint64_t seed = 3; seed < 10; ++seed) {
      const message next = must(co_await peer.recv());
      CHECK(holds_pattern(next.bytes(), 20, seed));
    }
    co_await expect_patterns(peer, 20, 1000);
  };
  co_await when_all(tasks(trade(both.client), trade(both.server)));
}

TASK_CASE("a stream of bundles allocates nothing", bed& t) {
  channel_ends both = co_await connect_channels(t);
  must(co_await t.loop.sleep_for(20ms));  // Asio allocates the first time that the reactor sleeps.
  std::size_t before = 0;
  for (int round = 0; round < 30; ++round) {
    if (round == 10) before = allocations();
    for (int i = 0; i < 50; ++i) must(co_await both.client.send(bytes_of("short")));
    for (int i = 0; i < 50; ++i) must(co_await both.server.recv());
  }
  CHECK(allocations() == before);
}
