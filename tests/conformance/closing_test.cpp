#include <csignal>
#include <thread>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

task<> expect_then_closed(connection& peer, std::size_t count, std::size_t size) {
  co_await expect_patterns(peer, count, size);
  CHECK(failure_of(co_await peer.recv()) == errc::closed);
}

task<> send_from(context& owner, std::string address, connection& peer) {
  peer = must(co_await owner.connect(address));
  co_await send_patterns(peer, 100, 100);
}

// It neither closes nor runs the reactor again: the destructors must deliver.
const role hasty_sender("hasty_sender", [](const std::string& address) {
  uring_reactor loop;
  context owner(loop);
  connection peer;
  loop.run(send_from(owner, address, peer));
});

const role idle_peer("idle_peer", [](const std::string& address) {
  run_as_client(address, [](bed& t, connection& peer) -> task<> {
    co_await send_patterns(peer, 1, 10);
    must(co_await t.loop.sleep_for(1h));
  });
});

}  // namespace

TASK_CASE(needs_back_pressure * "close with data in flight delivers all of it, then `closed`",
          bed& t) {
  ends both = co_await t.connect();
  const std::size_t accepted = co_await t.stall(both.client);
  const auto last = pattern(8192, accepted);
  started waiting(t.loop, both.client.send(last));
  started reading(t.loop, both.client.recv());
  started closing(t.loop, both.client.close());
  CHECK(failure_of(co_await reading.outcome()) == errc::closed);
  CHECK(failure_of(co_await both.client.send(last)) == errc::closed);
  co_await expect_then_closed(both.server, accepted + 1, 8192);
  must(co_await waiting.outcome());
  must(co_await closing.outcome());
  must(co_await both.client.close());
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  must(co_await both.server.close());
}

TASK_CASE("a connection whose send queue has wrapped around closes cleanly", bed& t) {
  ends both = co_await t.connect();
  for (int round = 0; round < 20; ++round) {
    co_await send_patterns(both.client, 10, 1000);
    co_await expect_patterns(both.server, 10, 1000);
  }
  must(co_await both.client.close());
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
}

TASK_CASE("messages that arrived before the close can be read long after it", bed& t) {
  ends both = co_await t.connect();
  co_await send_patterns(both.client, 20, 100);
  must(co_await both.client.close());
  must(co_await t.loop.sleep_for(50ms));
  co_await expect_then_closed(both.server, 20, 100);
  CHECK(failure_of(co_await both.server.send(bytes_of("unheard"))) == errc::closed);
  CHECK(failure_of(co_await both.server.close()) == errc::closed);
}

TASK_CASE(needs_back_pressure * "close says within close_timeout that the peer did not take it all",
          bed& t) {
  ends both = co_await t.connect({.close_timeout = 50ms});
  const std::size_t accepted = co_await t.stall(both.client);
  const auto last = pattern(8192, accepted);
  started waiting(t.loop, both.client.send(last));
  const error cause = failure_of(co_await both.client.close());
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, "close_timeout (50 ms)"));
  CHECK(failure_of(co_await waiting.outcome()) == errc::timed_out);
}

TASK_CASE(needs_back_pressure * "two stalled sides that close at once do not wait on each other",
          bed& t) {
  for (const std::uint32_t depth : {32, 1, 0}) {
    CAPTURE(depth);
    ends both = co_await t.connect({.recv_depth = depth, .close_timeout = 1h});
    std::vector<message> held;
    if (depth == 1) {
      for (auto [from, to] :
           {std::pair{&both.client, &both.server}, {&both.server, &both.client}}) {
        co_await send_patterns(*from, 1, 1);
        held.push_back(must(co_await to->recv()));
      }
    }
    co_await t.stall(both.client);
    co_await t.stall(both.server);
    const auto [first, second] = co_await when_all(both.client.close(), both.server.close());
    CHECK((first || first.error() == errc::closed));
    CHECK((second || second.error() == errc::closed));
    CHECK((first || second));
  }
}

TASK_CASE(needs_back_pressure *
              "destroying a connection cancels its waiters and closes it in the background",
          bed& t) {
  ends both = co_await t.connect();
  const std::size_t accepted = co_await t.stall(both.client);
  started reading(t.loop, both.client.recv());
  op<message> unstarted = both.client.recv();
  std::jthread([gone = std::move(both.client)] {}).join();
  CHECK(failure_of(co_await reading.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await std::move(unstarted)) == errc::cancelled);
  co_await expect_then_closed(both.server, accepted, 8192);
}

TASK_CASE("abort, from any thread, ends all waiters and tells the peer", bed& t) {
  ends both = co_await t.connect();
  started reading(t.loop, both.client.recv());
  const std::jthread other([&] { both.client.abort(); });
  CHECK(failure_of(co_await reading.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await both.client.send(bytes_of("x"))) == errc::cancelled);
  CHECK(failure_of(co_await both.server.recv()) == as_reported(both.server, errc::closed));
}

TEST_SUITE("two_processes") {
  TASK_CASE("a process that sends and exits at once loses nothing", bed & t) {
    listener listening = t.listen();
    child sender(hasty_sender, listening.address());
    connection peer = must(co_await listening.accept());
    must(co_await t.loop.sleep_for(200ms));
    co_await expect_then_closed(peer, 100, 100);
    CHECK(co_await sender.exit_status(t.loop) == 0);
  }

  TASK_CASE("a killed peer ends every waiter", bed & t) {
    listener listening = t.listen({.keepalive = 0ms});
    const child victim(idle_peer, listening.address());
    connection peer = must(co_await listening.accept());
    co_await expect_patterns(peer, 1, 10);
    const std::size_t accepted = co_await stall_in_real_time(peer);
    const auto last = pattern(8192, accepted);
    started sending(t.loop, peer.send(last));
    started flushing(t.loop, peer.flush());
    started reading(t.loop, peer.recv());
    victim.signal(SIGKILL);
    const errc gone = as_reported(peer, errc::closed);
    CHECK(failure_of(co_await reading.outcome()) == gone);
    CHECK(failure_of(co_await sending.outcome()) == gone);
    CHECK(failure_of(co_await flushing.outcome()) == gone);
  }
}

TASK_CASE("destroying a context cancels its waiters, and still delivers what was sent", bed& t) {
  listener listening = t.listen();
  auto doomed = std::make_unique<bed>(t.loop);
  listener other_listener = doomed->listen();
  auto [client, server] = co_await when_all(doomed->dial(listening), listening.accept());
  co_await send_patterns(*client, 50, 100);
  started reading(t.loop, client->recv());
  started accepting(t.loop, other_listener.accept());
  started dialing(t.loop, doomed->dial(listening));
  doomed.reset();
  CHECK(failure_of(co_await reading.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await accepting.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await dialing.outcome()) == errc::cancelled);
  co_await expect_then_closed(*server, 50, 100);
}
