#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

constexpr stand_in::capabilities as_siw{
    .max_inline = 80, .has_atomics = false, .has_windows = false, .is_iwarp = true};

}  // namespace

SCRIPTED_CASE("iWARP carries messages, writes and reads, but no immediates") {
  stand_in::offer(as_siw);
  ends both = co_await t.connect();
  CHECK_FALSE(both.client.info().has_immediates);
  const shared_memory far = co_await t.share(both.server, 1000, rights::read | rights::write);
  const buffer near = t.allocate_pattern(1000, 1);
  CHECK(failure_of(co_await both.client.send(near).with_immediate(1)) == errc::unsupported);
  CHECK(failure_of(co_await both.client.write(near, far.region).with_immediate(1)) ==
        errc::unsupported);
  must(co_await both.client.write(near, far.region));
  const buffer back = t.allocate(1000);
  must(co_await both.client.read(back, far.region));
  CHECK(holds_pattern(back.bytes(), 1000, 1));
  co_await expect_healthy(both);
}

SCRIPTED_CASE("on iWARP a refusal keeps its kind and reason, though a flush comes first") {
  const bool listens =
      each_of(std::array{"the program says no", "nobody listens"}) != "nobody listens";
  stand_in::offer(as_siw);
  stand_in::hold(stage::answers);
  listener listening = t.listen();
  if (!listens) listening.close();
  started dialing(t.loop, t.dial(listening));
  if (listens) must(co_await listening.next_request()).reject(bytes_of("wrong version"));
  co_await until(t.loop, [] { return stand_in::so_far().events_held == 1; });
  co_await settle(t.loop);
  stand_in::release(stage::answers);
  const error cause = failure_of(co_await dialing.outcome());
  CHECK(cause == (listens ? errc::rejected : errc::refused));
  CHECK(text_of(cause.private_data()) == (listens ? "wrong version" : ""));
}

SCRIPTED_CASE("on iWARP a flush before DISCONNECTED is the peer's close, after all its messages") {
  stand_in::offer(as_siw);
  ends both = co_await t.connect();
  stand_in::hold(stage::disconnections);
  co_await send_patterns(both.client, 10, 20);
  must(co_await both.client.close());
  co_await expect_patterns(both.server, 10, 20);
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  CHECK(stand_in::so_far().events_held >= 1);
  must(co_await both.server.close());
}

SCRIPTED_CASE("on iWARP messages and a close that overtake ESTABLISHED are all delivered") {
  stand_in::offer(as_siw);
  stand_in::hold(stage::answers);
  stand_in::hold(stage::disconnections);
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection server = must(co_await listening.accept());
  co_await send_patterns(server, 3, 20);
  must(co_await server.close());
  co_await settle(t.loop);
  CHECK(stand_in::so_far().events_held >= 2);  // the client's ESTABLISHED and DISCONNECTED
  stand_in::release(stage::answers);
  connection client = must(co_await dialing.outcome());
  co_await expect_patterns(client, 3, 20);
  CHECK(failure_of(co_await client.recv()) == errc::closed);
}

SCRIPTED_CASE("on iWARP a sender that outruns the receives ends the connection with an error") {
  stand_in::offer(as_siw);
  ends both = co_await t.connect({.recv_depth = 4});
  co_await send_patterns(both.client, 5, 20);
  co_await expect_patterns(both.server, 4, 20);
  CHECK(failure_of(co_await both.server.recv()) == errc::device_error);
  CHECK(failure_of(co_await both.client.recv()) == errc::closed);
}
