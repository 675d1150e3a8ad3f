#include <deque>
#include <thread>

#include "tests/channel/ways.hpp"
#include "tests/support/counting.hpp"

using namespace test;

TASK_CASE("messages of each size arrive whole, however they are sent and received", bed& t) {
  channel_ends both = co_await connect_channels(t);
  std::uint64_t seed = 0, bytes = 0, bytes_read = 0;
  for (const std::size_t size : {0, 1, 8188, 8189, 16368, 16369, 65535, 65536, 1048577}) {
    for (const int way : {0, 1, 2, 3}) {
      CAPTURE(size);
      CAPTURE(way);
      const outgoing sent(t, way >= 2, size, ++seed);
      started sending(t.loop, sent.send_on(both.client));
      co_await expect_message(t, both.server, way % 2 != 0, size, seed);
      must(co_await sending.outcome());
      bytes += size;
      if (way >= 2 && size >= 65536) bytes_read += size;
    }
  }
  CHECK(both.client.stats().messages_sent == seed);
  CHECK(both.client.stats().bytes_sent == bytes);
  CHECK(both.server.stats().messages_received == seed);
  CHECK(both.server.stats().bytes_received == bytes);
  CHECK(both.server.stats().bytes_read == bytes_read);
}

TASK_CASE("sends and receives that wait side by side keep their order", bed& t) {
  channel_ends both = co_await connect_channels(t);
  std::deque<outgoing> sent;
  std::deque<started<void>> sends;
  std::deque<started<message>> receives;
  const auto size_of = [](std::size_t number) { return number % 3 == 0 ? 70'000 : number; };
  for (std::size_t number = 0; number < 40; ++number) {
    sent.emplace_back(t, number % 2 == 0, size_of(number), number);
    sends.emplace_back(t.loop, sent.back().send_on(both.server));
    receives.emplace_back(t.loop, both.client.recv());
  }
  for (std::size_t number = 0; number < 40; ++number) {
    const message next = must(co_await receives[number].outcome());
    REQUIRE(holds_pattern(next.bytes(), size_of(number), number));
    must(co_await sends[number].outcome());
  }
}

TASK_CASE("both directions at once never deadlock, down to the shallowest queues", bed& t) {
  const auto send_all = [&](channel& peer, std::size_t size) -> task<> {
    for (std::uint64_t seed = 0; seed < 9; ++seed) {
      const outgoing sent(t, seed % 3 == 0, seed % 3 == 0 ? 66'000 : size, seed);
      must(co_await sent.send_on(peer));
    }
  };
  const auto expect_all = [&](channel& peer, std::size_t size) -> task<> {
    for (std::uint64_t seed = 0; seed < 9; ++seed) {
      co_await expect_message(t, peer, seed % 2 == 0, seed % 3 == 0 ? 66'000 : size, seed);
    }
  };
  const connection_options least{.max_message_size = 64, .send_depth = 1, .recv_depth = 4};
  for (const auto& [options, size] : {std::pair{least, 700}, {connection_options{}, 300'000}}) {
    channel_ends both = co_await connect_channels(t, options);
    co_await when_all(tasks(send_all(both.client, size), send_all(both.server, size),
                            expect_all(both.client, size), expect_all(both.server, size)));
  }
}

TASK_CASE("two sides that both send before they receive get far, but not without bound", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const auto send_first = [](channel& peer) -> task<> {
    co_await send_patterns(peer, 300, 1);
    co_await expect_patterns(peer, 300, 1);
  };
  co_await when_all(tasks(send_first(both.client), send_first(both.server)));

  std::size_t sent = 0;
  const auto flood = [&](channel& peer) -> task<> {
    const std::vector<std::byte> bytes(longest_short);
    while (co_await peer.send(bytes).timeout(200ms)) ++sent;
  };
  co_await when_all(tasks(flood(both.client), flood(both.server)));
  CHECK(sent <= 2 * (29 + 32));
}

TASK_CASE("ends with different options agree on the smaller", bed& t) {
  ends fresh = co_await t.connect({.max_message_size = 100, .recv_depth = 5}, {.recv_depth = 64});
  channel_ends both = co_await open_channels(std::move(fresh), {.max_message_size = 5000}, {});
  const auto too_long = pattern(5001, 0);
  for (channel* each : {&both.client, &both.server}) {
    CHECK(each->max_message_size() == 5000);
    const error cause = failure_of(co_await each->send(too_long));
    CHECK(cause == errc::message_too_large);
    CHECK(mentions(cause, "5001 bytes, but max_message_size is 5000"));
  }
  co_await when_all(tasks(send_patterns(both.server, 2, 5000), send_patterns(both.client, 2, 5000),
                          expect_patterns(both.client, 2, 5000),
                          expect_patterns(both.server, 2, 5000)));
}

TASK_CASE("a slow reader holds its sender at the window, and loses nothing", bed& t) {
  channel_ends both = co_await connect_channels(t, {.recv_depth = 8});
  co_await send_patterns(both.client, 5, 300);
  const auto sixth = pattern(300, 5);
  CHECK(failure_of(co_await both.client.send(sixth).timeout(50ms)) == errc::timed_out);
  co_await send_patterns(both.server, 1, 1);  // The other direction is not held up.
  co_await expect_patterns(both.client, 1, 1);
  started sending(t.loop, both.client.send(sixth));
  co_await expect_patterns(both.server, 6, 300);
  must(co_await sending.outcome());
}

TASK_CASE("any number of messages may be held, past the end, and dropped anywhere", bed& t) {
  std::vector<message> held;
  const auto size_of = [](std::size_t number) { return number % 50 == 0 ? 100'000 : number % 7; };
  {
    channel_ends both = co_await connect_channels(t);
    while (held.size() < 120) {
      const outgoing sent(t, true, size_of(held.size()), held.size());
      started sending(t.loop, sent.send_on(both.client));
      held.push_back(must(co_await both.server.recv()));
      must(co_await sending.outcome());
    }
    must(co_await both.server.close());
  }
  for (std::size_t number = 0; number < held.size(); ++number) {
    REQUIRE(holds_pattern(held[number].bytes(), size_of(number), number));
  }
  std::thread([&] { held.clear(); }).join();
}

TASK_CASE("a message that does not fit the slice stays", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer small = t.allocate(99);
  for (const auto& [registered, size] : {std::pair{false, 100}, {false, 70'000}, {true, 70'000}}) {
    const outgoing sent(t, registered, size, 1);
    started sending(t.loop, sent.send_on(both.client));
    const error cause = failure_of(co_await both.server.recv(small));
    CHECK(cause == errc::message_too_large);
    CHECK(mentions(cause, std::to_string(size) + " bytes, but the slice has 99"));
    co_await expect_message(t, both.server, true, size, 1);
    must(co_await sending.outcome());
  }
}

TASK_CASE("a bad argument fails that operation alone", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer memory = t.allocate(10);
  CHECK(failure_of(co_await both.client.send(memory.subslice(5, 6))) == errc::invalid_argument);
  CHECK(failure_of(co_await both.client.recv(slice())) == errc::invalid_argument);
  channel empty;
  CHECK(failure_of(co_await empty.recv()) == errc::invalid_argument);
  CHECK(failure_of(co_await channel::open({})) == errc::invalid_argument);
  CHECK(empty.transport().empty());
  CHECK(both.client.peer_address().starts_with(both.client.transport()));
  co_await expect_healthy(both);
  must(co_await both.client.close());
}

TASK_CASE("a channel allocates nothing in steady state", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer from = t.allocate(70'000), into = t.allocate(70'000);
  must(co_await t.loop.sleep_for(20ms));  // Asio allocates the first time that the reactor sleeps.
  std::size_t before = 0;
  for (int round = 0; round < 30; ++round) {
    if (round == 10) before = allocations();
    for (const std::size_t size : {64, 20'000}) {
      must(co_await both.client.send(from.bytes().first(size)));
      must(co_await both.server.recv());
      must(co_await both.server.send(from.subslice(0, size)));
      must(co_await both.client.recv(into));
    }
  }
  CHECK(allocations() == before);
}
