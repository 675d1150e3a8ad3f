// Peers that sleep, stop, or are no cordma at all.
#include <sys/socket.h>

#include <csignal>
#include <deque>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/transport/tcp/tcp_acceptor.hpp>

#include "tests/support/child.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/process.hpp"
#include "tests/tcp/tcp_bed.hpp"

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

void say(const detail::file_descriptor& caller, std::string_view words) {
  REQUIRE(write(caller.get(), words.data(), words.size()) == std::ssize(words));
}

// All that comes until the listener hangs up.
task<std::string> answer_to(reactor& loop, const detail::file_descriptor& caller) {
  std::string all;
  for (std::array<char, 256> room;;) {
    must(co_await loop.readable(caller.get()));
    const ssize_t count = read(caller.get(), room.data(), room.size());
    if (count <= 0) co_return all;
    all.append(room.data(), count);
  }
}

constexpr std::string_view half_a_request("cordmtcp\1\0\1", 11);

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
  listener listening = t.listen({.keepalive = 1ms});
  child target(passive_target, "u" + listening.address());
  connection peer = must(co_await listening.accept());
  must(co_await peer.recv());
  target.signal(SIGSTOP);
  CHECK(failure_of(co_await peer.recv().timeout(4500ms)) == errc::timed_out);
  for (std::size_t number = 0; number < 30; ++number) {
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

TASK_CASE("a stopped peer with a full socket is not lost, and each transfer to it can time out",
          tcp_bed& t) {
  listener listening = t.listen({.keepalive = 1ms});
  child target(passive_target, "u" + listening.address());
  connection peer = must(co_await listening.accept());
  const remote_region region = must(remote_region::from_bytes(must(co_await peer.recv()).bytes()));
  co_await target.stop(t.loop);
  const buffer fetched = t.allocate(exposed_size), written = t.allocate(exposed_size);
  CHECK(failure_of(co_await peer.read(fetched, region).timeout(10ms)) == errc::timed_out);
  for (int round = 0; round < 8; ++round) {
    fill(written.bytes(), 1);
    CHECK(failure_of(co_await peer.write(written, region).timeout(600ms)) == errc::timed_out);
    fill(written.bytes(), 2);  // None of this may leave.
  }
  fill(fetched.bytes(), 3);
  target.signal(SIGCONT);
  must(co_await peer.flush());
  CHECK(holds_pattern(fetched.bytes(), exposed_size, 3));
  must(co_await peer.read(fetched, region));
  fill(written.bytes(), 1);
  CHECK(std::ranges::equal(fetched.bytes(), written.bytes(), [](std::byte got, std::byte sent) {
    return got == sent || got == std::byte{0};
  }));
  co_await send_patterns(peer, 30, 8192);
  CHECK(co_await target.exit_status(t.loop) == 0);
}

TASK_CASE("strangers are dropped, hold few descriptors, and harm no client", reactor& loop) {
  const std::size_t descriptors = open_descriptors();
  {
    tcp_bed t(loop, {.spin = 0us});
    listener listening = t.listen({.connect_timeout = 1s, .keepalive = 0ms});
    const started accepting(loop, listening.accept());
    const std::size_t before = open_descriptors();
    std::deque<detail::file_descriptor> callers;
    for (const std::string_view words :
         {{}, std::string_view("GET / HTTP/1.0\r\n\r\n"), half_a_request}) {
      for (const bool stays : {true, false}) {
        call(callers.emplace_back(plain_socket()), listening);
        say(callers.back(), words);
        if (!stays) callers.pop_back();
      }
    }
    while (callers.size() != 200) {
      call(callers.emplace_back(plain_socket()), listening);
      say(callers.back(), half_a_request);
    }
    const connection client = must(co_await t.dial(listening));
    CHECK(open_descriptors() <= before + 200 + detail::tcp::tcp_acceptor::most_unfinished + 2);
    for (const detail::file_descriptor& each : callers) {
      const std::string answer = co_await answer_to(loop, each);
      CHECK(answer.empty());
    }
    co_await expect_few_turns(loop, 2);
  }
  co_await until(loop, [&] { return open_descriptors() == descriptors; });
}

TASK_CASE("a client of another version is told ours", tcp_bed& t) {
  listener listening = t.listen();
  const started accepting(t.loop, listening.accept());
  using namespace std::string_literals;
  // The second is how libfabric's tcp provider begins a request, and the answer is its rejection.
  const std::pair<std::string, std::string> talks[] = {
      {"cordmtcp\2\0"s, "cordmtcp\1\0\5"s + std::string(21, '\0')},
      {"\3\0\0\14"s, "\3\6\0\12"s + std::string(28, '\0') + "cordmofi\3\0"s}};
  for (const auto& [request, refusal] : talks) {
    const detail::file_descriptor caller = plain_socket();
    call(caller, listening);
    say(caller, request);
    const std::string answer = co_await answer_to(t.loop, caller);
    CHECK(answer == refusal);
  }
}

TASK_CASE("a server that is not cordma gives a clear error", tcp_bed& t) {
  using detail::tcp::tcp_socket;
  const tcp_socket server =
      must(tcp_socket::listen(must(detail::socket_address::from_numeric("127.0.0.1", 0)), 8, 1s));
  const std::string address = "tcp://" + server.local_address().to_string();
  for (const auto& [answer, words] : {std::pair{"", "closed without an answer"},
                                      {"HTTP/1.1 400\r\n", "does not speak cordma's TCP protocol"},
                                      {"cordmtcp\1\1", "speaks version 257 of the TCP protocol"}}) {
    started dialing(t.loop, t.context.connect(address));
    must(co_await t.loop.readable(server.descriptor()));
    server.accept().send(bytes_of(answer));
    CHECK(mentions(failure_of(co_await dialing.outcome()), words));
  }
}

TEST_CASE("a listener that is out of descriptors sleeps, and serves again afterwards") {
  uring_reactor loop;
  tcp_bed t(loop, {.spin = 0us});
  listener listening = t.listen();
  const auto starve = [&]() -> task<> {
    const detail::file_descriptor stalling = plain_socket();
    const detail::file_descriptor caller = plain_socket();
    {
      const descriptor_shortage one(1);  // which the first takes
      for (const detail::file_descriptor* each : {&stalling, &caller}) {
        call(*each, listening);
        say(*each, half_a_request);
      }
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
