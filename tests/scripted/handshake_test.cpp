// Events of the connection manager that come late, or out of step with completions.
#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

struct failed_accept {
  const char* name;
  int number;
  errc kind;
};
constexpr failed_accept failed_accepts[] = {{"EINVAL", EINVAL, errc::closed},
                                            {"ECONNRESET", ECONNRESET, errc::closed},
                                            {"ENOMEM", ENOMEM, errc::resource_limit},
                                            {"EIO", EIO, errc::device_error}};

}  // namespace

SCRIPTED_CASE("data, or the device's event, that overtakes ESTABLISHED completes the accept") {
  const std::string_view sign =
      each_of(std::array{"a message", "COMM_EST", "both, and rdma_notify fails"});
  if (sign.starts_with("both")) stand_in::fail({.call = "rdma_notify"});
  stand_in::hold(stage::confirmations);
  listener listening = t.listen();
  started accepting(t.loop, listening.accept());
  ends both;
  both.client = must(co_await t.dial(listening));
  co_await settle(t.loop);
  REQUIRE(stand_in::so_far().events_held == 1);
  REQUIRE_FALSE(accepting.done());
  if (sign != "a message") {
    stand_in::raise_event(stand_in::peer_of(pair_of(both.client)), IBV_EVENT_COMM_EST);
  }
  if (sign != "COMM_EST") co_await send_patterns(both.client, 3, 20);
  both.server = must(co_await accepting.outcome());
  if (sign != "COMM_EST") co_await expect_patterns(both.server, 3, 20);
  co_await expect_healthy(both);
  CHECK(calls_of("rdma_notify") == 1);
}

// Otherwise Linux blocks rdma_destroy_id for a minute.
SCRIPTED_CASE("a server that leaves at once after early data first awaits ESTABLISHED") {
  stand_in::hold(stage::confirmations);
  listener listening = t.listen();
  std::size_t fetches = 0;
  const auto accept_and_leave = [&]() -> task<> {
    must(co_await listening.accept()).abort();
    CHECK(calls_of("rdma_notify") == 1);
    // Whether the reactor has had the event by now depends on its kind.
    CHECK((calls_of("rdma_disconnect") == 0) == (calls_of("rdma_get_cm_event") == fetches));
  };
  task_group server(t.loop);
  server.spawn(accept_and_leave());
  connection client = must(co_await t.dial(listening));
  co_await settle(t.loop);
  fetches = calls_of("rdma_get_cm_event");
  co_await send_patterns(client, 1, 20);
  co_await server.join();
  CHECK(failure_of(co_await client.recv()) == errc::closed);
}

SCRIPTED_CASE("a client that sends and closes before ESTABLISHED loses nothing on a busy server") {
  constexpr std::uint32_t backlog = 200;  // entries: more than one poll takes
  uring_reactor server_loop;              // It runs only where it is polled.
  bed server(server_loop);
  listener listening = server.listen({.recv_depth = backlog});
  started first(server_loop, listening.accept());
  started second(server_loop, listening.accept());
  started busy_dial(t.loop, t.dial(listening));
  co_await until(t.loop, [&] { return server_loop.poll(), first.done(); });
  stand_in::hold(stage::confirmations);
  started hasty_dial(t.loop, t.dial(listening));
  co_await until(t.loop, [&] { return server_loop.poll(), hasty_dial.done(); });
  connection busy = must(co_await busy_dial.outcome());
  connection hasty = must(co_await hasty_dial.outcome());
  co_await send_patterns(busy, backlog, 20);
  must(co_await busy.flush());
  co_await send_patterns(hasty, 1, 20);
  must(co_await hasty.close());
  REQUIRE(stand_in::so_far().events_held == 1);

  const std::size_t events = stand_in::so_far().events_taken;
  co_await until(t.loop, [&] { return server_loop.poll(), calls_of("rdma_disconnect") == 2; });
  CHECK(stand_in::so_far().events_taken > events);
  for (int turn = 0; turn < 8; ++turn) server_loop.poll();
  REQUIRE(second.done());
  connection accepted = must(server_loop.run(second.outcome()));
  server_loop.run(expect_patterns(accepted, 1, 20));
}

SCRIPTED_CASE("accepting a request times out where the client's confirmation never comes") {
  stand_in::hold(stage::confirmations);
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  const error cause = failure_of(co_await request.accept({.connect_timeout = 50ms}));
  CHECK(cause == errc::timed_out);
  CHECK(mentions(cause, "connect_timeout (50 ms)"));
  connection client = must(co_await dialing.outcome());
  CHECK(failure_of(co_await client.recv()) == errc::closed);
}

SCRIPTED_CASE("a failed rdma_accept blames the client only where it can have left") {
  const failed_accept& row = each_row(failed_accepts);
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  stand_in::fail({.call = "rdma_accept", .number = row.number});
  const error cause = failure_of(co_await request.accept());
  CHECK(cause == row.kind);
  CHECK(mentions(cause, "rdma_accept"));
  CHECK(failure_of(co_await dialing.outcome()) == errc::rejected);
}

SCRIPTED_CASE("a call that fails for one client turns it away, and accept takes the next") {
  const std::string_view call =
      each_of(std::array{"ibv_reg_mr", "rdma_create_qp", "ibv_post_recv", "rdma_accept"});
  listener listening = t.listen();
  started unlucky(t.loop, t.dial(listening));
  co_await until(t.loop, [] { return calls_of("rdma_connect") == 1; });
  stand_in::fail({.call = std::string(call)});
  started accepting(t.loop, listening.accept());
  CHECK(mentions(failure_of(co_await unlucky.outcome()), "the server failed"));
  CHECK_FALSE(accepting.done());
  ends both;
  both.client = must(co_await t.dial(listening));
  both.server = must(co_await accepting.outcome());
  co_await expect_healthy(both);
}

SCRIPTED_CASE("a client is turned away even where rdma_reject fails") {
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  stand_in::fail({.call = "rdma_reject"});
  must(co_await listening.next_request()).reject(bytes_of("unheard"));
  CHECK(failure_of(co_await dialing.outcome()) == errc::rejected);
  CHECK(stand_in::so_far().failed_calls == 1);
}

SCRIPTED_CASE("a client whose request cannot move to another context is told why") {
  bed other(t.loop);
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  stand_in::fail({.call = "rdma_migrate_id"});
  CHECK(failure_of(co_await request.accept(other.context)) == errc::resource_limit);
  CHECK(mentions(failure_of(co_await dialing.outcome()), "the server failed: resource limit"));
}

SCRIPTED_CASE("a lack of memory is not taken for the lack of a device") {
  const std::string_view call =
      each_of(std::array{"rdma_create_event_channel", "rdma_get_devices"});
  stand_in::fail({.call = std::string(call)});
  // With no device, this would listen on shared memory alone.
  const error cause = t.context.listen("0.0.0.0:0").error();
  CHECK(cause == errc::resource_limit);
  CHECK(mentions(cause, call));
  co_await expect_new_connection_works(t);
}

SCRIPTED_CASE("an event channel that keeps failing ends its users, and is replaced") {
  ends both = co_await t.connect();
  listener listening = t.listen();
  started accepting(t.loop, listening.accept());
  listener on_both_transports = must(t.context.listen("0.0.0.0:0"));
  // As after the process has changed its user.
  stand_in::fail({.call = "rdma_get_cm_event", .number = EACCES, .lasts = true});
  CHECK(mentions(failure_of(co_await t.dial(listening)), "rdma_get_cm_event: Permission denied"));
  REQUIRE(stand_in::so_far().failed_calls < 100);
  CHECK(failure_of(co_await accepting.outcome()) == errc::device_error);
  CHECK(failure_of(co_await on_both_transports.accept()) == errc::device_error);
  CHECK(failure_of(co_await both.server.recv()) == errc::device_error);
  CHECK(co_await turns_in(t.loop, 10ms) < 20);
  stand_in::fail({});
  co_await expect_new_connection_works(t);
}

SCRIPTED_CASE("an address that is not resolved in time is asked for again") {
  listener listening = t.listen();
  stand_in::miss_address_resolutions(2);
  started accepting(t.loop, listening.accept());
  ends both;
  both.client = must(co_await t.dial(listening));
  both.server = must(co_await accepting.outcome());
  CHECK(calls_of("rdma_resolve_addr") == 3);
  stand_in::miss_address_resolutions(1000);
  CHECK(failure_of(co_await t.dial(listening)) == errc::unreachable);
  CHECK(calls_of("rdma_resolve_addr") == 33);
}

SCRIPTED_CASE("events that mean nothing to a connection leave it alone") {
  ends both = co_await t.connect();
  const std::size_t events = stand_in::so_far().events_taken;
  for (const auto type :
       {RDMA_CM_EVENT_TIMEWAIT_EXIT, RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_MULTICAST_ERROR}) {
    stand_in::raise_event(*both.client.native_handle().id, type);
  }
  stand_in::raise_event(pair_of(both.server), IBV_EVENT_COMM_EST);
  co_await settle(t.loop);
  CHECK(stand_in::so_far().events_taken == events + 3);
  co_await expect_healthy(both);
}

SCRIPTED_CASE("with unequal max_message_size, each end's error names the option and the side") {
  const bool shares = each_of(std::array{"own receives", "shared receives"}) != "own receives";
  auto [client, server] =
      co_await t.connect({.max_message_size = 4000},
                         {.max_message_size = 1000, .shared_receive_memory = shares ? 65536U : 0U});
  co_await send_patterns(client, 1, 2000);
  const error sender = failure_of(co_await client.flush());
  CHECK(sender == errc::message_too_large);
  CHECK(mentions(sender, "longer than max_message_size on the peer's side"));
  CHECK(mentions(sender, "this side's max_message_size is 4000"));
  const error receiver = failure_of(co_await server.recv());
  CHECK(receiver == errc::message_too_large);
  CHECK(mentions(receiver, "longer than max_message_size on this side"));
  CHECK(mentions(receiver, "this side's max_message_size is 1000"));
}
