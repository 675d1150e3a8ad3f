#include <algorithm>
#include <thread>

#include "tests/support/bed.hpp"

using namespace test;

namespace {

// Some transports pad it with zeros.
bool is_padded(std::span<const std::byte> got, std::span<const std::byte> sent) {
  return got.size() >= sent.size() && std::ranges::equal(got.first(sent.size()), sent) &&
         is_zero(got.subspan(sent.size()));
}

task<ends> connect_through(bed& t, listener& listening, std::string address) {
  auto [client, server] = co_await when_all(t.context.connect(address), listening.accept());
  co_return ends{must(std::move(client)), must(std::move(server))};
}

std::vector<std::byte> ending_in_zero(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes = pattern(size, seed);
  if (size != 0) bytes.back() = std::byte{0};
  return bytes;
}

}  // namespace

TASK_CASE("a listener gives its address, and connections describe themselves", bed& t) {
  listener listening = t.listen();
  CHECK_FALSE(listening.address().ends_with(":0"));
  ends both = co_await connect_through(t, listening, listening.address());
  const std::string scheme = std::string(both.client.transport()) + "://";
  CHECK(setting("CORDMA_TEST_ADDRESS").starts_with(scheme));
  CHECK(both.client.peer_address() == listening.address());
  CHECK(both.server.peer_address().starts_with(scheme));
  CHECK_FALSE(both.client.info().device.empty());
  CHECK(both.client.info().read_depth > 0);
  CHECK(both.server.info().read_depth > 0);
  co_await expect_healthy(both);
}

TASK_CASE("IPv6 works", bed& t) {
  listener listening = must(t.context.listen(setting("CORDMA_TEST_ADDRESS_V6")));
  ends both = co_await connect_through(t, listening, listening.address());
  CHECK(both.server.peer_address().find('[') != std::string::npos);
  co_await expect_healthy(both);
}

TASK_CASE("the address of a wildcard listener is one that connect takes", bed& t) {
  const std::string address = setting("CORDMA_TEST_ADDRESS");
  listener listening =
      must(t.context.listen(address.substr(0, address.find("//")) + "//0.0.0.0:0"));
  ends both = co_await connect_through(t, listening, listening.address());
  co_await expect_healthy(both);
}

TASK_CASE("private data goes both ways, up to the limit", bed& t) {
  const std::size_t most = (co_await t.connect()).client.info().max_private_data;
  for (const std::size_t size : {0UL, 1UL, most}) {
    const auto hello = ending_in_zero(size, 1);
    const auto welcome = ending_in_zero(size == most ? 196 : size, 2);
    listener listening = t.listen();
    started dialing(t.loop, t.dial(listening, {.private_data = hello}));
    connection_request request = must(co_await listening.next_request());
    CHECK(is_padded(request.private_data(), hello));
    const connection server = must(co_await request.accept({.private_data = welcome}));
    const connection client = must(co_await dialing.outcome());
    CHECK(is_padded(server.peer_private_data(), hello));
    CHECK(is_padded(client.peer_private_data(), welcome));
    CHECK(failure_of(co_await request.accept()) == errc::invalid_argument);
  }
  for (const std::size_t size : {most + 1, 256UL}) {
    const listener listening = t.listen();
    const auto hello = pattern(size, 1);
    const error cause = failure_of(co_await t.dial(listening, {.private_data = hello}));
    CHECK(cause == errc::invalid_argument);
    CHECK(mentions(cause, "private_data has " + std::to_string(size)));
  }
}

TASK_CASE("an answer's private data keeps to its own limits", bed& t) {
  listener listening = t.listen();
  for (const std::size_t size : {0UL, 1UL, 148UL, 149UL}) {
    started dialing(t.loop, t.dial(listening));
    const auto reason = ending_in_zero(size, 3);
    must(co_await listening.next_request()).reject(reason);
    const error cause = failure_of(co_await dialing.outcome());
    CHECK(is_padded(cause.private_data(), std::span(reason).first(std::min(size, 148UL))));
  }
  const auto oversized = pattern(197, 4);
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  CHECK(mentions(failure_of(co_await request.accept({.private_data = oversized})), "at most 196"));
  CHECK(failure_of(co_await dialing.outcome()) == errc::rejected);
}

TASK_CASE("a rejection carries its reason, and dropping a request rejects", bed& t) {
  listener listening = t.listen();
  started first(t.loop, t.dial(listening));
  must(co_await listening.next_request()).reject(bytes_of("wrong version"));
  const error cause = failure_of(co_await first.outcome());
  CHECK(cause == errc::rejected);
  CHECK(is_padded(cause.private_data(), bytes_of("wrong version")));
  CHECK(mentions(cause, "wrong version"));

  started second(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  std::jthread([dropped = std::move(request)] {}).join();
  CHECK(failure_of(co_await second.outcome()) == errc::rejected);
}

TASK_CASE("an address is in use while its listener is open, and refuses afterwards", bed& t) {
  listener listening = t.listen();
  CHECK(t.context.listen(listening.address()).error() == errc::address_in_use);
  started accepting(t.loop, listening.accept());
  listening.close();
  CHECK(failure_of(co_await accepting.outcome()) == errc::closed);
  const error cause = failure_of(co_await t.dial(listening));
  CHECK(cause == errc::refused);
  CHECK(mentions(cause, listening.address()));
  CHECK(t.context.listen(listening.address()).has_value());
}

TASK_CASE("a connect that gets no answer times out, or can be cancelled", bed& t) {
  listener listening = t.listen();
  const error cause = failure_of(co_await t.dial(listening, {.connect_timeout = 50ms}));
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, "connect_timeout (50 ms)"));

  listener other = t.listen();
  started dialing(t.loop, t.dial(other));
  connection_request request = must(co_await other.next_request());
  dialing.request_stop();
  CHECK(failure_of(co_await dialing.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await request.accept()).code());
}

TASK_CASE("clients that give up or stall neither fail nor block accept", bed& t) {
  listener listening = t.listen({.recv_depth = 2});
  CHECK(failure_of(co_await t.dial(listening).timeout(50ms)) == errc::timed_out);

  uring_reactor frozen;  // Its client gets as far as its request, and no further.
  context frozen_context(frozen);
  started stalled(frozen, frozen_context.connect(listening.address()));
  const auto thaw_until = std::chrono::steady_clock::now() + 100ms;
  co_await until(t.loop,
                 [&] { return frozen.poll(), std::chrono::steady_clock::now() > thaw_until; });

  CHECK(failure_of(co_await listening.accept().timeout(10ms)) == errc::timed_out);
  ends both = co_await connect_through(t, listening, listening.address());
  co_await expect_healthy(both);
}

TASK_CASE("one accept takes one client, and leaves the others waiting", bed& t) {
  listener listening = t.listen();
  started first(t.loop, t.dial(listening));
  started second(t.loop, t.dial(listening));
  must(co_await t.loop.sleep_for(200ms));
  started accepted(t.loop, listening.accept());
  must(co_await listening.next_request()).reject();
  const connection server = must(co_await accepted.outcome());
  const auto one = co_await first.outcome();
  const auto other = co_await second.outcome();
  CHECK(one.has_value() != other.has_value());
}

TASK_CASE("many clients at once each get their own connection", bed& t) {
  constexpr std::size_t count = 32;
  const connection_options small{.max_message_size = 64};
  listener listening = t.listen(small);
  const auto call = [&](std::size_t number) -> task<> {
    connection peer = must(co_await t.dial(listening, small));
    const auto bytes = pattern(64, number);
    must(co_await peer.send(bytes));
    CHECK(holds_pattern(must(co_await peer.recv()).bytes(), 64, number));
  };
  const auto echo = [&]() -> task<> {
    connection peer = must(co_await listening.accept());
    while (auto next = co_await peer.recv()) must(co_await peer.send(next->bytes()));
  };
  std::vector<task<>> all;
  for (std::size_t number = 0; number < count; ++number) {
    all.push_back(call(number));
    all.push_back(echo());
  }
  co_await when_all(std::move(all));
}

TASK_CASE("a request can be accepted into a context on another thread", bed& t) {
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  const buffer shared = t.allocate_pattern(1000, 0);
  const std::jthread worker([&] {
    uring_reactor loop;
    context own(loop);
    const auto serve = [&]() -> task<> {
      connection peer = must(co_await request.accept(own));
      must(co_await peer.send(shared));
    };
    loop.run(serve());
  });
  connection client = must(co_await dialing.outcome());
  co_await expect_patterns(client, 1, 1000);
  CHECK(failure_of(co_await client.recv()) == errc::closed);
}

TASK_CASE("a request that is accepted into another context keeps the listener's options", bed& t) {
  const auto welcome = pattern(8, 1);
  listener listening = t.listen({.max_message_size = 20'000, .private_data = welcome});
  context other(t.loop);
  started dialing(t.loop, t.dial(listening, {.max_message_size = 20'000}));
  connection_request request = must(co_await listening.next_request());
  connection server = must(co_await request.accept(other));
  connection client = must(co_await dialing.outcome());
  CHECK(is_padded(client.peer_private_data(), welcome));
  co_await send_patterns(client, 1, 20'000);
  co_await expect_patterns(server, 1, 20'000);
}
