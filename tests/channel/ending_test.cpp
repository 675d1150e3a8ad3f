#include <boost/asio/io_context.hpp>

#include <csignal>
#include <thread>

#include <cordma/asio.hpp>
#include <cordma/lib/channel/protocol.hpp>

#include "tests/channel/ways.hpp"
#include "tests/support/child.hpp"

using namespace test;

TASK_CASE("after shutdown_send the peer gets all, then `closed`, and can still send", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const outgoing last(t, true, 100'000, 9);
  co_await send_patterns(both.client, 29, 10);  // The end needs no credit.
  started sending(t.loop, last.send_on(both.client));
  started shutting_down(t.loop, both.client.shutdown_send());
  started too_late(t.loop, both.client.send(bytes_of("late")));
  co_await expect_patterns(both.server, 29, 10);
  co_await expect_message(t, both.server, false, 100'000, 9);
  for (int i = 0; i < 2; ++i) CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  must(co_await sending.outcome());
  must(co_await shutting_down.outcome());
  CHECK(failure_of(co_await too_late.outcome()) == errc::closed);
  must(co_await both.client.shutdown_send());

  started answering(t.loop, last.send_on(both.server));
  co_await expect_message(t, both.client, true, 100'000, 9);
  must(co_await both.client.close());  // Its answer to the offer still leaves.
  must(co_await answering.outcome());
  must(co_await both.server.close());
}

TASK_CASE("closing and destroying both deliver all, though the reader comes later", bed& t) {
  for (const bool destroys : {false, true}) {
    channel_ends both = co_await connect_channels(t);
    co_await send_patterns(both.client, 29, longest_short);
    if (destroys) {
      std::thread([&] { both.client = {}; }).join();
    } else {
      must(co_await both.client.close());
      CHECK(failure_of(co_await both.client.recv()) == errc::closed);
      CHECK(failure_of(co_await both.client.send(bytes_of("x"))) == errc::closed);
      must(co_await both.client.close());
    }
    must(co_await t.loop.sleep_for(50ms));
    co_await expect_patterns(both.server, 29, longest_short);
    CHECK(failure_of(co_await both.server.recv()) == errc::closed);
    must(co_await both.server.close());  // Credits that found no peer are no loss.
  }
}

TASK_CASE("two sides that close at once, with sends waiting, never wait on each other", bed& t) {
  for (int round = 0; round < 12; ++round) {  // Which side leaves first is a race.
    channel_ends both = co_await connect_channels(t, {.close_timeout = 1h});
    const outgoing offered(t, true, 300'000, 0), copied(t, false, 300'000, 0);
    started from_client(t.loop, offered.send_on(both.client));
    started from_server(t.loop, copied.send_on(both.server));
    const auto [client, server] = co_await when_all(both.client.close(), both.server.close());
    const result<> client_sent = co_await from_client.outcome();
    const result<> server_sent = co_await from_server.outcome();
    CHECK((client || server));
    for (const result<>& each : {client, server, client_sent, server_sent}) {
      CHECK_MESSAGE((each || each.error() == errc::closed), each.error());
    }
  }
}

TASK_CASE("close says when the peer did not take all, and that is no orderly end", bed& t) {
  channel_ends both = co_await connect_channels(t, {.close_timeout = 100ms});
  const outgoing sent(t, false, 500'000, 0);
  started sending(t.loop, sent.send_on(both.client));
  const error cause = failure_of(co_await both.client.close());
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, "close_timeout (100 ms)"));
  CHECK(failure_of(co_await sending.outcome()) == errc::timed_out);
  CHECK(failure_of(co_await both.server.recv()) == errc::peer_lost);
}

TASK_CASE("a send to a peer that has closed fails, and close remembers it", bed& t) {
  channel_ends both = co_await connect_channels(t);
  must(co_await both.server.close());
  const outgoing sent(t, true, 100'000, 0);
  CHECK(failure_of(co_await sent.send_on(both.client)) == errc::closed);
  CHECK(failure_of(co_await both.client.close()) == errc::closed);
}

TASK_CASE("abort cancels the waiters, and the peer can tell it from an end", bed& t) {
  channel_ends both = co_await connect_channels(t);
  co_await send_patterns(both.server, 2, 10);
  co_await expect_patterns(both.client, 1, 10);
  const outgoing sent(t, true, 100'000, 0);
  started sending(t.loop, sent.send_on(both.client));
  std::thread([&] { both.client.abort(); }).join();
  CHECK(failure_of(co_await sending.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await both.client.recv()) == errc::cancelled);
  CHECK(failure_of(co_await both.server.recv()) == errc::peer_lost);
}

TASK_CASE("nothing is delivered straight after abort, and a closed connection opens nothing",
          bed& t) {
  channel_ends both = co_await connect_channels(t);
  co_await send_patterns(both.server, 2, 10);
  must(co_await both.server.shutdown_send());
  const auto& protocol = detail::channel_access::protocol_of(both.client);
  co_await until(t.loop, [&] { return protocol.peer_has_ended(); });
  both.client.abort();
  CHECK(failure_of(co_await both.client.recv()) == errc::cancelled);

  ends closed = co_await t.connect();
  must(co_await closed.client.close());
  CHECK(failure_of(co_await channel::open(std::move(closed.client))) == errc::cancelled);
}

TASK_CASE("destroying a channel or its context cancels its waiters, and ends in order", bed& t) {
  for (const bool destroys_context : {false, true}) {
    std::optional<bed> other(std::in_place, t.loop);
    listener listening = t.listen();
    auto [dialed, answered] = co_await when_all(other->dial(listening), listening.accept());
    ends fresh{must(std::move(dialed)), must(std::move(answered))};
    channel_ends both = co_await open_channels(std::move(fresh));
    co_await send_patterns(both.client, 3, 10);
    const outgoing sent(t, false, 500'000, 0);
    started sending(t.loop, sent.send_on(both.client));
    started receiving(t.loop, both.client.recv());
    op<message> unstarted = both.client.recv();
    if (destroys_context) {
      other.reset();
    } else {
      both.client = {};
    }
    CHECK(failure_of(co_await sending.outcome()) == errc::cancelled);
    CHECK(failure_of(co_await receiving.outcome()) == errc::cancelled);
    CHECK(failure_of(co_await std::move(unstarted)) == errc::cancelled);
    if (destroys_context) CHECK(failure_of(co_await sent.send_on(both.client)) == errc::cancelled);
    co_await expect_patterns(both.server, 3, 10);
    CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  }
}

TASK_CASE(needs_passive_delivery *
              "destroying the reactor ends its channels in order, and they may outlive it",
          bed& t) {
  std::optional<stepped_peer> far(std::in_place);
  channel near = co_await far->connect(t);
  far->loop.spawn(send_patterns(far->end, 29, longest_short));
  co_await far->run_until(t.loop, [&] { return far->end.stats().messages_sent == 29; });
  channel survivor = std::move(far->end);
  far.reset();
  co_await expect_patterns(near, 29, longest_short);
  CHECK(failure_of(co_await near.recv()) == errc::closed);
  CHECK(failure_of(co_await survivor.recv()) == errc::cancelled);
}

TEST_CASE("an idle channel lets io_context::run return, and takes Asio tokens") {
  boost::asio::io_context io;
  asio_reactor loop(io);
  bed t(loop);
  channel_ends both = loop.run(connect_channels(t));
  const outgoing sent(t, true, long_size, 5);
  int handled = 0;
  sent.send_on(both.client)([&](result<> outcome) { handled += outcome ? 1 : 0; });
  both.server.recv()([&](result<message> next) {
    handled += holds_pattern(must(std::move(next)).bytes(), long_size, 5) ? 1 : 0;
  });
  io.run();
  CHECK(handled == 2);
}

namespace {

// Sends three short messages and begins a long one; or with "e", then ends its process in order.
const role far_sender("far_sender", [](const std::string& argument) {
  static char manner = argument[0];
  run_as_client(argument.substr(1), [](bed& t, connection& fresh) -> task<> {
    channel peer = must(co_await channel::open(std::move(fresh)));
    co_await send_patterns(peer, 3, 100);
    const outgoing sent(t, manner != 'p', long_size, 6);
    must(co_await sent.send_on(peer));
  });
});

}  // namespace

TEST_SUITE("two_processes") {
  TASK_CASE("a killed peer is `peer_lost` and one that ends is `closed`", bed & t) {
    listener listening = t.listen();
    for (const std::string manner : {"p", "o", "e"}) {
      child other(far_sender, manner + listening.address());
      connection fresh = must(co_await listening.accept());
      channel peer = must(co_await channel::open(std::move(fresh)));
      co_await expect_patterns(peer, 3, 100);
      if (manner == "e") {
        co_await expect_message(t, peer, false, long_size, 6);
      } else {
        const buffer small = t.allocate(1);
        CHECK(failure_of(co_await peer.recv(small)) == errc::message_too_large);
        other.signal(SIGKILL);
      }
      CHECK(co_await other.exit_status(t.loop) == (manner == "e" ? 0 : 128 + SIGKILL));
      CHECK(failure_of(co_await peer.recv()) == (manner == "e" ? errc::closed : errc::peer_lost));
    }
  }
}
