#include <deque>
#include <thread>

#include "tests/support/bed.hpp"

using namespace test;

TASK_CASE("messages of each size from 0 to the limit arrive whole, copied or not", bed& t) {
  auto [client, server] = co_await t.connect();
  const std::size_t small = client.info().max_inline;
  const buffer memory = t.allocate(8193);
  for (const std::size_t size :
       {0UL, 1UL, 2UL, 47UL, 48UL, 49UL, 63UL, 64UL, 65UL, small, small + 1, 1023UL, 1024UL, 4095UL,
        4096UL, 4097UL, 8191UL, 8192UL}) {
    CAPTURE(size);
    const slice unaligned = memory.subslice(1, size);
    fill(unaligned.bytes(), size);
    must(co_await client.send(std::span<const std::byte>(unaligned.bytes())));
    must(co_await client.send(unaligned));
    fill(unaligned.bytes(), 1);  // Both have resumed, so the memory is ours again.
    for (int i = 0; i < 2; ++i) {
      const message next = must(co_await server.recv());
      CHECK(holds_pattern(next.bytes(), size, size));
      CHECK_FALSE(next.immediate());
    }
  }
  CHECK(client.stats().messages_sent == 36);
  CHECK(server.stats().messages_received == 36);
  CHECK(client.stats().bytes_sent == server.stats().bytes_received);
}

TASK_CASE("a larger max_message_size carries larger messages", bed& t) {
  constexpr std::size_t size = (1 << 20) + 3;
  ends both = co_await t.connect({.max_message_size = size, .recv_depth = 2});
  co_await when_all(
      tasks(send_patterns(both.client, 5, size), expect_patterns(both.server, 5, size)));
}

TASK_CASE("an oversized message fails alone, and names the limit", bed& t) {
  ends both = co_await t.connect();
  const buffer memory = t.allocate(8193);
  const error cause = failure_of(co_await both.client.send(memory));
  CHECK(cause == errc::message_too_large);
  CHECK(
      mentions(cause, "send: message too large: it has 8193 bytes, but max_message_size is 8192"));
  CHECK(failure_of(co_await both.client.send(memory.bytes())) == errc::message_too_large);
  CHECK(failure_of(co_await both.client.send(memory.subslice(8000, 999))) ==
        errc::invalid_argument);
  co_await expect_healthy(both);
  must(co_await both.client.close());
}

TASK_CASE("a message that is too large for the peer fails alone, or on verbs ends the connection",
          bed& t) {
  ends both = co_await t.connect({}, {.max_message_size = 100});
  auto& [client, server] = both;
  const auto bytes = pattern(101, 0);
  if (client.transport() != "rdma") {
    CHECK(client.info().max_message_size == 100);
    CHECK(server.info().max_message_size == 100);
    const error cause = failure_of(co_await client.send(bytes));
    CHECK(cause == errc::message_too_large);
    CHECK(mentions(cause, "the peer's max_message_size is 100"));
    co_return co_await expect_healthy(both);
  }
  must(co_await client.send(bytes));
  CHECK(failure_of(co_await server.recv()).code());
  CHECK(failure_of(co_await client.flush()).code());
}

TASK_CASE("a gather list of any length is one message", bed& t) {
  auto [client, server] = co_await t.connect();
  const buffer memory = t.allocate_pattern(6000, 5);
  for (const std::size_t count : {1UL, 3UL, client.info().max_gather, 100UL}) {
    const std::size_t each = 6000 / count;
    std::vector<slice> parts;
    for (std::size_t i = 0; i < count; ++i) parts.push_back(memory.subslice(i * each, each));
    if (count == 3) parts.insert(parts.begin() + 1, memory.subslice(7, 0));
    must(co_await client.send(parts));
    CHECK(holds_pattern(must(co_await server.recv()).bytes(), count * each, 5));
  }
  must(co_await client.send(std::span<const slice>()));
  CHECK(must(co_await server.recv()).size() == 0);
}

TASK_CASE("empty operations work, and an empty message is not the end", bed& t) {
  auto [client, server] = co_await t.connect();
  const buffer nothing = must(t.context.register_memory({}));
  const exposure right = must(co_await server.expose(nothing, rights::read | rights::write));
  must(co_await client.read(nothing, right.region()));
  must(co_await client.write(nothing, right.region()));
  co_await write_and_notify(client, client.write(nothing, right.region()), 1);
  must(co_await client.send(nothing));
  must(co_await client.close());
  co_await expect_notice(server, 1);
  CHECK(must(co_await server.recv(nothing)).size == 0);
  CHECK(failure_of(co_await server.recv()) == errc::closed);
}

TASK_CASE("a writer that waits for room does not swallow its reader's wake-up", reactor& loop) {
  bed t(loop, {.spin = 0us});
  auto [client, server] = co_await t.connect({.send_depth = 2, .recv_depth = 2, .keepalive = 0ms});
  co_await when_all(tasks(send_patterns(client, 200, 8192), expect_patterns(client, 200, 8192),
                          send_patterns(server, 200, 8192), expect_patterns(server, 200, 8192)));
}

TASK_CASE("each message of a burst keeps its immediate, be it 0", bed& t) {
  ends both = co_await t.connect();
  const auto bytes = bytes_of("short");
  const std::array<std::optional<std::uint32_t>, 10> immediates{0, 0, 0, 0, {}, 7, 0, {}, 0, 0};
  const bool has_them = both.client.info().has_immediates;
  for (const auto& each : immediates) {
    if (each && has_them) must(co_await both.client.send(bytes).with_immediate(*each));
    if (!each || !has_them) must(co_await both.client.send(bytes));
  }
  must(co_await both.client.close());
  for (const auto& each : immediates) {
    const message next = must(co_await both.server.recv());
    CHECK(next.immediate() == (has_them ? each : std::nullopt));
  }
}

TASK_CASE("an immediate arrives with its message, in host byte order, or else is unsupported",
          bed& t) {
  ends both = co_await t.connect();
  auto& [client, server] = both;
  const buffer memory = t.allocate(2000);
  if (!client.info().has_immediates) {
    CHECK(failure_of(co_await client.send(memory).with_immediate(1)) == errc::unsupported);
    CHECK(failure_of(co_await client.write(bytes_of(""), {}).with_immediate(1)) ==
          errc::unsupported);
    co_return co_await expect_healthy(both);
  }
  must(co_await client.send(bytes_of("hello")).with_immediate(0x01020304));
  must(co_await client.send(memory).with_immediate(0).timeout(1h));
  const message first = must(co_await server.recv());
  CHECK(text_of(first.bytes()) == "hello");
  CHECK(first.immediate() == 0x01020304);
  const received second = must(co_await server.recv(memory));
  CHECK(second.size == 2000);
  CHECK(second.immediate == 0);
}

TASK_CASE("recv into a short slice fails, and the message stays", bed& t) {
  auto [client, server] = co_await t.connect();
  const buffer memory = t.allocate(100);
  co_await send_patterns(client, 1, 100);
  CHECK(failure_of(co_await server.recv(memory.subslice(0, 99))) == errc::message_too_large);
  CHECK(failure_of(co_await server.recv(slice())) == errc::invalid_argument);
  CHECK(is_zero(memory.bytes()));
  CHECK(must(co_await server.recv(memory)).size == 100);
  CHECK(holds_pattern(memory.bytes(), 100, 0));
}

TASK_CASE("traffic flows while fewer than recv_depth leases are held", bed& t) {
  ends both = co_await t.connect({.recv_depth = 4});
  std::vector<message> held;
  co_await send_patterns(both.client, 3, 500);
  for (int i = 0; i < 3; ++i) held.push_back(must(co_await both.server.recv()));
  CHECK(both.server.stats().leases_held == 3);
  co_await when_all(
      tasks(send_patterns(both.client, 50, 8000), expect_patterns(both.server, 50, 8000)));
  for (std::size_t i = 0; i < 3; ++i) CHECK(holds_pattern(held[i].bytes(), 500, i));

  co_await send_patterns(both.client, 2, 10);
  held.push_back(must(co_await both.server.recv()));
  started fifth(t.loop, both.server.recv());
  must(co_await t.loop.sleep_for(20ms));
  CHECK_FALSE(fifth.done());
  std::jthread([returned = std::move(held[1])] {}).join();
  CHECK(holds_pattern(must(co_await fifth.outcome()).bytes(), 10, 1));
}

TASK_CASE("with recv_depth 0, messages go straight into the caller's memory", bed& t) {
  auto [client, server] = co_await t.connect({.recv_depth = 0});
  CHECK(failure_of(co_await server.recv()) == errc::invalid_argument);
  const buffer memory = t.allocate(2000);
  started first(t.loop, server.recv(memory.subslice(0, 1000)));
  started second(t.loop, server.recv(memory.subslice(1000, 1000)));
  co_await send_patterns(client, 3, 900);
  CHECK(must(co_await first.outcome()).size == 900);
  CHECK(must(co_await second.outcome()).size == 900);
  CHECK(holds_pattern(memory.bytes().subspan(0, 900), 900, 0));
  CHECK(holds_pattern(memory.bytes().subspan(1000, 900), 900, 1));

  CHECK(failure_of(co_await server.recv(memory.subslice(0, 899))) == errc::message_too_large);
  CHECK(failure_of(co_await server.send(bytes_of("ended"))) == errc::message_too_large);
}

TASK_CASE("recv_depth messages of the largest size are delivered before any is read", bed& t) {
  for (const std::size_t size : {8192, 65536}) {
    ends both = co_await t.connect({.max_message_size = size});
    for (int lap = 0; lap < 3; ++lap) {
      for (connection* each : {&both.client, &both.server}) co_await send_patterns(*each, 32, size);
      for (connection* each : {&both.client, &both.server}) must(co_await each->flush());
      for (connection* each : {&both.client, &both.server})
        co_await expect_patterns(*each, 32, size);
    }
  }
}

TASK_CASE(needs_back_pressure * "a slow reader holds its sender back, and loses nothing", bed& t) {
  ends both = co_await t.connect({.send_depth = 1, .recv_depth = 1});
  const std::size_t accepted = co_await t.stall(both.client);
  CHECK(accepted < 200);
  co_await expect_patterns(both.server, accepted, 8192);
  co_await expect_healthy(both);
}

TASK_CASE("2,000 operations in flight on one connection all finish, in order", bed& t) {
  constexpr std::size_t count = 2000;
  ends both = co_await t.connect();
  const shared_memory far =
      co_await t.share(both.server, count * 300, rights::read | rights::write);
  const buffer near = t.allocate(count * 300);
  std::deque<started<void>> pending;
  for (std::size_t i = 0; i < count; ++i) {
    const slice part = near.subslice(i * 300, 300);
    const remote_region target = far.region.subregion(i * 300, 300);
    fill(i % 4 == 3 ? far.memory.subslice(i * 300, 300).bytes() : part.bytes(), i);
    if (i % 4 == 0) pending.emplace_back(t.loop, both.client.write(part, target));
    if (i % 4 == 1) pending.emplace_back(t.loop, both.client.send(part));
    if (i % 4 == 2) pending.emplace_back(t.loop, both.client.send(part.bytes()));
    if (i % 4 == 3) pending.emplace_back(t.loop, both.client.read(part, target));
  }
  CHECK(both.client.stats().waiting > 0);
  for (std::size_t i = 1; i < count; i += i % 4 == 1 ? 1 : 3) {
    REQUIRE(holds_pattern(must(co_await both.server.recv()).bytes(), 300, i));
    REQUIRE(holds_pattern(far.memory.subslice(i / 4 * 4 * 300, 300).bytes(), 300, i / 4 * 4));
  }
  for (auto& each : pending) must(co_await each.outcome());
  for (std::size_t i = 3; i < count; i += 4) {
    REQUIRE(holds_pattern(near.subslice(i * 300, 300).bytes(), 300, i));
  }
  CHECK(both.client.stats().waiting + both.client.stats().in_flight == 0);
}

TASK_CASE("waiting receives get their messages in the order started", bed& t) {
  ends both = co_await t.connect();
  const buffer memory = t.allocate(2000 * 8UL);
  std::deque<started<received>> pending;
  for (std::size_t i = 0; i < 2000; ++i) {
    pending.emplace_back(t.loop, both.server.recv(memory.subslice(i * 8, 8)));
  }
  co_await send_patterns(both.client, 2000, 8);
  for (std::size_t i = 0; i < 2000; ++i) {
    must(co_await pending[i].outcome());
    REQUIRE(holds_pattern(memory.subslice(i * 8, 8).bytes(), 8, i));
  }
}

TASK_CASE(needs_back_pressure * "a stalled or a busy connection does not hold up another", bed& t) {
  ends stalled = co_await t.connect();
  ends busy = co_await t.connect();
  ends quiet = co_await t.connect();
  co_await t.stall(stalled.client);
  const auto flood = [&]() -> task<> {
    while (co_await busy.client.send(bytes_of("flood"))) {
    }
  };
  const auto drain = [&]() -> task<> {
    while (co_await busy.server.recv()) {
    }
  };
  CHECK(co_await when_any(tasks(flood(), drain(), expect_healthy(quiet))) == 2);
}

TASK_CASE("a coroutine type that is not ours awaits operations and tasks", bed& t) {
  listener listening = t.listen();
  event finished(t.loop);
  std::string echoed;
  const auto serve = [&]() -> foreign {
    connection peer = must(co_await listening.accept());
    while (auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
    finished.set();
  };
  const auto call = [&]() -> foreign {
    connection peer = must(co_await t.dial(listening));
    must(co_await peer.send(bytes_of("foreign")));
    echoed = text_of(must(co_await peer.recv()).bytes());
    co_await send_patterns(peer, 3, 10);
    co_await expect_patterns(peer, 3, 10);
    must(co_await peer.close());
  };
  const foreign server = serve();
  const foreign client = call();
  must(co_await finished.wait());
  CHECK(echoed == "foreign");
}
