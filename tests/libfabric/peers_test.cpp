// Peers that sleep, stop, or are no cordma at all.
#include <sys/socket.h>

#include <csignal>
#include <deque>

#include <cordma/lib/address/address.hpp>

#include "tests/libfabric/tcp_bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

constexpr std::size_t exposed_size = 3 << 20;

// It exposes memory, and then only sleeps until the peer's messages come.
const role passive_target("passive_target", [](const std::string& argument) {
  const auto loop = make(argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
  tcp_bed t(*loop, {.spin = 0us});
  const auto serve = [&]() -> task<> {
    connection peer = must(co_await t.context.connect(argument.substr(1), {.keepalive = 0ms}));
    const shared_memory own =
        co_await t.share(peer, exposed_size, rights::read | rights::write | rights::atomic);
    const auto advertisement = own.region.to_bytes();
    must(co_await peer.send(advertisement));
    for (std::size_t number = 0; number < 30; ++number) {
      const message next = must(co_await peer.recv());
      if (!holds_pattern(next.bytes(), 8192, number)) throw std::runtime_error("a wrong message");
    }
  };
  loop->run(serve());
});

detail::file_descriptor plain_socket() {
  return detail::file_descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

void call(const detail::file_descriptor& caller, const listener& listening) {
  const auto place = detail::without_look_up(must(detail::parse_address(listening.address())));
  REQUIRE(connect(caller.get(), place->ip.native(), sizeof(sockaddr_in)) == 0);
}

// The provider's own, which announces 100 bytes that never come.
std::string half_a_request() {
  std::string bytes(32, '\0');
  bytes[0] = 3;
  bytes[3] = 100;
  return bytes;
}

task<> expect_few_turns(reactor& loop, std::size_t most) {
  must(co_await loop.sleep_for(250ms));
  turn_counter counter(loop);
  must(co_await loop.sleep_for(200ms));
  CHECK(counter.turns <= most);
}

}  // namespace

// With no keepalive and no spin, a lost wake-up hangs this.
TASK_CASE("a target that only sleeps serves each one-sided operation", reactor& loop) {
  tcp_bed t(loop, {.spin = 0us});
  listener listening = t.listen({.keepalive = 0ms});
  for (const char* far_reactor : {"u", "a"}) {
    child target(passive_target, far_reactor + listening.address());
    connection peer = must(co_await listening.accept());
    const remote_region region =
        must(remote_region::from_bytes(must(co_await peer.recv()).bytes()));
    for (std::uint64_t round = 0; round < 2000; ++round) {
      REQUIRE(must(co_await peer.fetch_add(region, 1)) == round);
    }
    const buffer written = t.allocate_pattern(exposed_size, 1);
    const buffer fetched = t.allocate(exposed_size);
    must(co_await peer.write(written, region));
    must(co_await peer.read(fetched, region));
    CHECK(holds_pattern(fetched.bytes(), exposed_size, 1));
    co_await expect_few_turns(loop, 2);
    co_await send_patterns(peer, 30, 8192);
    CHECK(co_await target.exit_status(loop) == 0);
  }
}

TASK_CASE("a stopped peer is not lost, and has all that was sent before a close", tcp_bed& t) {
  listener listening = t.listen({.keepalive = 1s});
  child target(passive_target, "u" + listening.address());
  connection peer = must(co_await listening.accept());
  must(co_await peer.recv());
  target.signal(SIGSTOP);
  CHECK(failure_of(co_await peer.recv().timeout(1200ms)) == errc::timed_out);
  for (std::size_t number = 0; number < 30; ++number) {  // in more packets than it has receives
    const auto bytes = pattern(8192, number);
    must(co_await peer.send(bytes));
    must(co_await t.loop.schedule());
  }
  must(co_await peer.close());
  t.context = context(t.loop);
  must(co_await t.loop.schedule());  // The old one closes its sockets.
  target.signal(SIGCONT);
  CHECK(co_await target.exit_status(t.loop) == 0);
}

TASK_CASE("the reason for an end reaches a peer that is still sending", tcp_bed& t) {
  for (int round = 0; round < 10; ++round) {
    ends both = co_await t.connect();
    const buffer large = t.allocate(8 << 20);
    CHECK(failure_of(co_await both.client.write(large, {0, large.size(), 1})) ==
          errc::access_denied);
  }
}

TASK_CASE("callers that are no libfabric neither block the listener nor keep it busy",
          reactor& loop) {
  const std::size_t descriptors = open_descriptors();
  {
    tcp_bed t(loop, {.spin = 0us});
    listener listening = t.listen({.connect_timeout = 1s, .keepalive = 0ms});
    std::deque<detail::file_descriptor> callers;
    for (const std::string& words :
         {std::string(), std::string("GET / HTTP/1.0\r\n\r\n"), half_a_request()}) {
      for (const bool stays : {true, false}) {
        call(callers.emplace_back(plain_socket()), listening);
        REQUIRE(write(callers.back().get(), words.data(), words.size()) == std::ssize(words));
        if (!stays) callers.pop_back();
      }
    }
    for (int i = 0; i < 40; ++i) {  // more than one look at the queue takes
      call(callers.emplace_back(plain_socket()), listening);
      REQUIRE(write(callers.back().get(), half_a_request().data(), 32) == 32);
    }
    must(co_await loop.readable(callers.back().get()));  // It is hung up on.
    must(co_await loop.readable(callers.front().get()));
    co_await expect_few_turns(loop, 2);
    call(callers.emplace_back(plain_socket()), listening);
    auto [client, server] = co_await when_all(t.dial(listening), listening.accept());
    CHECK((client && server));
    listening.close();
    must(co_await loop.readable(callers.back().get()));
  }
  co_await until(loop, [&] { return open_descriptors() == descriptors; });
}

TEST_CASE("a listener that is out of descriptors sleeps, and serves again afterwards") {
  uring_reactor loop;
  tcp_bed t(loop, {.spin = 0us});
  listener listening = t.listen();
  const auto starve = [&]() -> task<> {
    const detail::file_descriptor stalling = plain_socket();
    const detail::file_descriptor caller = plain_socket();
    {
      const descriptor_shortage one(1);  // which the first takes, so that it cannot be found
      call(stalling, listening);
      REQUIRE(write(stalling.get(), half_a_request().data(), 32) == 32);
      call(caller, listening);
      co_await expect_few_turns(loop, 10);
      CHECK(failure_of(co_await t.dial(listening)) == errc::resource_limit);
    }
    auto [client, server] = co_await when_all(t.dial(listening), listening.accept());
    CHECK((client && server));
  };
  loop.run(starve());
}

TASK_CASE("a request outlives its listener, whose address is free at once", tcp_bed& t) {
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  listening.close();
  CHECK(t.context.listen(listening.address()).has_value());
  connection server = must(co_await request.accept());
  connection client = must(co_await dialing.outcome());
  ends both{std::move(client), std::move(server)};
  co_await expect_healthy(both);
}
