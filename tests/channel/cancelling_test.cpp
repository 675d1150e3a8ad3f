#include <cordma/lib/channel/protocol.hpp>

#include "tests/channel/ways.hpp"

using namespace test;

namespace {

// Starts the far side's operation on its own reactor.
template <class T>
task<> keep_outcome(op<T> operation, std::optional<result<T>>& outcome) {
  outcome.emplace(co_await std::move(operation));
}

}  // namespace

TASK_CASE("a receive that times out within a message of parts loses nothing", bed& t) {
  stepped_peer far;
  channel near = co_await far.connect(t);
  for (const bool into_slice : {false, true}) {
    const outgoing sent(t, false, 600'000, 1);
    std::optional<result<>> sending;
    far.loop.spawn(keep_outcome(sent.send_on(far.end), sending));
    {
      // The sender gets too few turns to finish.
      const buffer first_try = t.allocate(600'000);
      while (is_zero(first_try.bytes().first(8))) {
        far.loop.poll();
        REQUIRE(failure_of(co_await near.recv(first_try).timeout(20ms)) == errc::timed_out);
      }
    }
    CHECK(failure_of(co_await near.recv().timeout(0s)) == errc::timed_out);
    const buffer small = t.allocate(10);
    CHECK(failure_of(co_await near.recv(small)) == errc::message_too_large);
    // The last parts may need the sender's turns even after its send has resumed.
    bool has_arrived = false;
    const auto receive = [&]() -> task<> {
      co_await expect_message(t, near, into_slice, 600'000, 1);
      has_arrived = true;
    };
    co_await when_all(
        tasks(receive(), far.run_until(t.loop, [&] { return has_arrived && sending; })));
    must(*sending);
  }
}

TASK_CASE("receives that keep timing out still get a long message, and leave their memory alone",
          bed& t) {
  channel_ends both = co_await connect_channels(t);
  for (const bool registered : {false, true}) {
    const outgoing sent(t, registered, long_size, 2);
    started sending(t.loop, sent.send_on(both.client));
    const buffer first_try = t.allocate(long_size), later = t.allocate(long_size);
    REQUIRE(failure_of(co_await both.server.recv(first_try).timeout(0s)) == errc::timed_out);
    fill(first_try.bytes(), 99);
    result<received> got = errc::timed_out;
    while (got.error() == errc::timed_out) got = co_await both.server.recv(later).timeout(0s);
    CHECK(holds_pattern(later.bytes().first(must(got).size), long_size, 2));
    CHECK(holds_pattern(first_try.bytes(), long_size, 99));
    must(co_await sending.outcome());
  }
}

TASK_CASE("a cancelled send is never delivered, and the channel goes on", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const buffer small = t.allocate(100);
  for (const bool registered : {false, true, true, false}) {
    {
      const outgoing sent(t, registered, 500'000, 3);
      CHECK(failure_of(co_await sent.send_on(both.client).timeout(30ms)) == errc::timed_out);
    }
    started sending(t.loop, both.client.send(bytes_of("next")));
    // What was withdrawn may be too large only until that news is here.
    result<received> got = errc::message_too_large;
    while (got.error() == errc::message_too_large) got = co_await both.server.recv(small);
    CHECK(text_of(small.bytes().first(must(got).size)) == "next");
    must(co_await sending.outcome());
  }
  must(co_await both.client.close());
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
}

TASK_CASE("cancelling a send that waits in line leaves the others alone", bed& t) {
  channel_ends both = co_await connect_channels(t);
  const outgoing first(t, true, 100'000, 0), second(t, false, 10, 7), third(t, false, 100'000, 1);
  started sending_first(t.loop, first.send_on(both.client));
  started sending_second(t.loop, second.send_on(both.client));
  started shutting_down(t.loop, both.client.shutdown_send());
  started sending_third(t.loop, third.send_on(both.client));
  sending_second.request_stop();
  shutting_down.destroy();
  CHECK(failure_of(co_await sending_second.outcome()) == errc::cancelled);
  co_await expect_patterns(both.server, 2, 100'000);
  must(co_await sending_first.outcome());
  must(co_await sending_third.outcome());
}

namespace {

// Brings a send so far that it is granted, while the far side has yet to read.
struct granted_send {
  explicit granted_send(bed& given) : t(given) {}

  task<> begin(connection_options options = {}) {
    near = co_await far.connect(t, options);
    far.loop.spawn(keep_outcome(far.end.recv(), received));
    sending.emplace(t.loop, near.send(memory));
    // Its turns are far apart, so the one that wants the message does not also read it.
    const auto& protocol = detail::channel_access::protocol_of(near);
    while (protocol.outgoing() == detail::channel_protocol::offer_state::offered) {
      far.loop.poll();
      must(co_await t.loop.sleep_for(5ms));
    }
    co_await until(t.loop, [&] {
      return protocol.outgoing() == detail::channel_protocol::offer_state::granted;
    });
  }

  // The cancelled one is not delivered, and the channel goes on.
  task<> expect_next_message() {
    started next(t.loop, near.send(bytes_of("next")));
    co_await far.run_until(t.loop, [&] { return received.has_value(); });
    must(co_await next.outcome());
    CHECK(text_of(must(std::move(*received)).bytes()) == "next");
  }

  bed& t;
  std::optional<result<message>> received;
  stepped_peer far;
  channel near;
  buffer memory = t.allocate(16 << 20);  // more than the far side reads in a few turns
  std::optional<started<void>> sending;
};

}  // namespace

TASK_CASE("a send that is being read ends as its receiver says", bed& t) {
  granted_send scene(t);
  co_await scene.begin({.cancel_grace = 1h});
  scene.sending->request_stop();
  must(co_await t.loop.sleep_for(20ms));
  CHECK(scene.sending->done() == can_withdraw(scene.near));
  co_await scene.far.run_until(t.loop, [&] { return scene.sending->done(); });
  CHECK(failure_of(co_await scene.sending->outcome()) == errc::cancelled);
  scene.memory = {};
  co_await scene.expect_next_message();
}

TASK_CASE("a granted send whose receiver is stuck ends at once, or on a device after cancel_grace",
          bed& t) {
  granted_send scene(t);
  co_await scene.begin({.cancel_grace = 30ms});
  scene.sending->request_stop();
  const error cause = failure_of(co_await scene.sending->outcome());
  if (can_withdraw(scene.near)) {
    CHECK(cause == errc::cancelled);
    co_return co_await scene.expect_next_message();
  }
  CHECK(cause == errc::peer_lost);
  CHECK(mentions(cause, "cancel_grace (30 ms), and may have received it"));
  CHECK(failure_of(co_await scene.near.recv()) == errc::peer_lost);
  co_await scene.far.run_until(t.loop, [&] { return scene.received.has_value(); });
  CHECK(failure_of(*scene.received) == errc::peer_lost);
}

TASK_CASE("destroying a granted send, or its buffer, takes the memory from the peer", bed& t) {
  for (const bool destroys_buffer : {false, true}) {
    granted_send scene(t);
    co_await scene.begin();
    if (destroys_buffer) {
      scene.memory = {};
      CHECK(failure_of(co_await scene.sending->outcome()) == errc::cancelled);
    } else {
      scene.sending->destroy();
    }
    if (can_withdraw(scene.near)) {
      co_await scene.expect_next_message();
      continue;
    }
    co_await scene.far.run_until(t.loop, [&] { return scene.received.has_value(); });
    CHECK(failure_of(*scene.received) == errc::peer_lost);
    CHECK(failure_of(co_await scene.near.close()) == errc::cancelled);
  }
}

TASK_CASE("destroying the buffer of an operation that only waits harms nothing", bed& t) {
  channel_ends both = co_await connect_channels(t);
  buffer from = t.allocate(100'000), into = t.allocate(10);
  started sending(t.loop, both.client.send(from));
  started receiving(t.loop, both.client.recv(into));
  from = {};
  into = {};
  CHECK(failure_of(co_await sending.outcome()) == errc::cancelled);
  CHECK(failure_of(co_await receiving.outcome()) == errc::cancelled);
  co_await expect_healthy(both);
}
