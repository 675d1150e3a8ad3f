// Orders and faults of work queues and completion queues.
#include "tests/scripted/scripted_bed.hpp"

using namespace test;
using stand_in::flush_entries;

namespace {

struct refused_post {
  const char* name;
  bool like_siw;
};
constexpr refused_post refused_posts[] = {{"as the manual says", false}, {"as siw does", true}};

struct flush_manner {
  const char* name;
  flush_entries manner;
};
constexpr flush_manner odd_flushes[] = {{"missing", flush_entries::missing},
                                        {"left behind", flush_entries::stale},
                                        {"written after the next connect", flush_entries::late}};

task<> echo_back(connection& peer, std::size_t count) {
  for (; count != 0; --count) {
    const message next = must(co_await peer.recv());
    must(co_await peer.send(next.bytes()));
  }
}

}  // namespace

SCRIPTED_CASE("replies that overtake send completions do not overflow the send queue") {
  constexpr std::size_t count = 40;
  ends both = co_await t.connect({.send_depth = 4});
  stand_in::hold(stage::send_completions);
  const auto overtake = [&]() -> task<> {
    co_await expect_patterns(both.client, 4, 20);
    co_await settle(t.loop);
    CHECK(counts_of(both.client).not_reported == 4);
    CHECK(counts_of(both.server).not_reported == 4);
    CHECK(both.client.stats().waiting == 1);
    stand_in::release(stage::send_completions);
    for (std::size_t number = 4; number < count; ++number) {
      const message reply = must(co_await both.client.recv());
      REQUIRE(holds_pattern(reply.bytes(), 20, number));
    }
  };
  co_await when_all(
      tasks(send_patterns(both.client, count, 20), echo_back(both.server, count), overtake()));
}

SCRIPTED_CASE("a close succeeds when the peer's hang-up overtakes the last completion") {
  ends both = co_await t.connect();
  stand_in::hold(stage::send_completions);
  co_await send_patterns(both.client, 1, 20);
  started closing(t.loop, both.client.close());
  co_await expect_patterns(both.server, 1, 20);
  must(co_await both.server.close());
  const std::size_t events = stand_in::so_far().events_taken;
  const auto report = [&] {
    CHECK(stand_in::so_far().events_taken > events);
    CHECK(counts_of(both.client).not_reported == 1);
    stand_in::release(stage::send_completions);
  };
  // The first poll after the hang-up finds nothing, so the close has to wait.
  const auto report_at_next_poll = [&] { stand_in::before("ibv_poll_cq", report); };
  stand_in::before("rdma_get_cm_event",
                   [&] { stand_in::before("ibv_poll_cq", report_at_next_poll); });
  must(co_await closing.outcome());
}

SCRIPTED_CASE("a partly accepted chain of sends delivers that part, and reports the loss") {
  const bool like_siw = each_row(refused_posts).like_siw;
  ends both = co_await t.connect();
  co_await settle(t.loop);
  stand_in::fail({.call = "ibv_post_send", .accepted = 3, .like_siw = like_siw});
  co_await send_patterns(both.client, 5, 20);
  const error cause = failure_of(co_await both.client.flush());
  CHECK(cause == errc::device_error);
  CHECK(mentions(cause, "ibv_post_send: Cannot allocate memory (errno 12)"));
  CHECK(failure_of(co_await both.client.close()) == errc::device_error);
  co_await expect_patterns(both.server, 3, 20);
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
}

SCRIPTED_CASE("a partly accepted chain of receives loses no message that the peer saw delivered") {
  const bool like_siw = each_row(refused_posts).like_siw;
  ends both = co_await t.connect({.recv_depth = 4});
  co_await send_patterns(both.client, 8, 20);
  co_await settle(t.loop);
  REQUIRE(counts_of(both.client).not_carried_out == 4);
  stand_in::fail({.call = "ibv_post_recv", .accepted = 2, .like_siw = like_siw});
  co_await expect_patterns(both.server, 6, 20);
  const error cause = failure_of(co_await both.server.recv());
  CHECK(cause == errc::device_error);
  CHECK(mentions(cause, "ibv_post_recv: Cannot allocate memory (errno 12)"));
  CHECK(failure_of(co_await both.client.close()) == errc::closed);
}

SCRIPTED_CASE("flush entries that are missing or stale hold up nothing, and reach no one else") {
  const flush_entries manner = each_row(odd_flushes).manner;
  stand_in::set_flush_entries(manner);
  ends bystander = co_await t.connect();
  const buffer memory = t.allocate(1000);
  for (int round = 0; round < 3; ++round) {
    ends both = co_await t.connect({.recv_depth = 4}, {.recv_depth = 0});
    started sending(t.loop, both.client.send(memory));
    co_await settle(t.loop);
    REQUIRE(counts_of(both.client).not_carried_out == 1);
    stand_in::raise_event(pair_of(both.client), IBV_EVENT_QP_FATAL);
    CHECK(failure_of(co_await sending.outcome()) == errc::device_error);
    CHECK(failure_of(co_await both.server.recv(memory)) == errc::closed);
    co_await expect_new_connection_works(t);
  }
  co_await expect_healthy(bystander);
  const stand_in::history seen = stand_in::so_far();
  CHECK((manner == flush_entries::missing ? seen.missing_entries : seen.stale_entries) >= 15);
}

SCRIPTED_CASE("a completion between the last poll and the arming is not slept through") {
  ends both = co_await t.connect({.keepalive = 0ms});
  stand_in::hold(stage::requests);
  co_await send_patterns(both.client, 1, 20);
  co_await settle(t.loop);
  bool slipped_in = false;
  // This entry spends the arming, and the held send then finishes just before the next.
  stand_in::release(stage::requests);
  stand_in::hold(stage::requests);
  stand_in::before("ibv_req_notify_cq", [&] {
    slipped_in = counts_of(both.server).not_carried_out == 1;
    stand_in::release(stage::requests);
  });
  co_await send_patterns(both.server, 1, 21);
  co_await expect_patterns(both.client, 1, 21);
  CHECK(slipped_in);
}

SCRIPTED_CASE("an overrun fails all waiters on that queue, which is then replaced and freed") {
  for (int round = 0; round < 3; ++round) {
    ends first = co_await t.connect();
    ends second = co_await t.connect();
    co_await send_patterns(first.client, 1, 20);
    must(co_await first.client.flush());
    started reading(t.loop, second.server.recv());
    stand_in::overrun(*pair_of(first.client).send_cq);
    co_await send_patterns(second.client, 1, 20);
    const error cause = failure_of(co_await second.client.flush());
    CHECK(cause == errc::device_error);
    CHECK(mentions(cause, "completion queue"));
    CHECK(failure_of(co_await reading.outcome()) == errc::device_error);
    co_await expect_patterns(first.server, 1, 20);
    CHECK(failure_of(co_await first.server.recv()) == errc::device_error);
    CHECK(live("completion queue") == 0);
  }
  co_await expect_new_connection_works(t);
}

SCRIPTED_CASE("queues are added as needed, so all connections can fail at once with no overrun") {
  stand_in::offer({.max_completion_entries = 64});
  std::vector<ends> all;
  for (int i = 0; i < 4; ++i)
    all.push_back(co_await t.connect({.send_depth = 16, .recv_depth = 16}));
  CHECK(live("completion queue") == 4);
  stand_in::hold(stage::requests);
  for (ends& both : all) {
    co_await send_patterns(both.client, 16, 20);
    co_await send_patterns(both.server, 16, 20);
  }
  co_await settle(t.loop);
  for (ends& both : all) {
    stand_in::fail_request(pair_of(both.client), IBV_WC_RETRY_EXC_ERR);
    stand_in::fail_request(pair_of(both.server), IBV_WC_RETRY_EXC_ERR);
  }
  for (ends& both : all) CHECK(failure_of(co_await both.server.flush()) == errc::peer_lost);
  const listener listening = t.listen();
  const error too_deep = failure_of(co_await t.dial(listening, {.recv_depth = 159}));
  CHECK(mentions(too_deep, "need 160 completion entries"));
}

SCRIPTED_CASE("running out of retries gives peer_lost to all, and names the request that did") {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 1000, rights::write);
  const buffer near = t.allocate(1000);
  stand_in::hold(stage::requests);
  started writing(t.loop, both.client.write(near, far.region));
  started sending(t.loop, both.client.send(near));
  started reading(t.loop, both.client.recv());
  co_await settle(t.loop);
  stand_in::fail_request(pair_of(both.client), IBV_WC_RETRY_EXC_ERR);
  CHECK(failure_of(co_await writing.outcome()) == errc::peer_lost);
  CHECK(failure_of(co_await sending.outcome()) == errc::peer_lost);
  CHECK(mentions(failure_of(co_await reading.outcome()), "a write ended with"));
}

SCRIPTED_CASE("a keepalive that runs out of retries ends an idle connection") {
  stand_in::hold(stage::requests);
  ends both = co_await t.connect({.keepalive = 1ms}, {.keepalive = 0ms});
  co_await until(t.loop, [&] { return counts_of(both.client).not_carried_out == 1; });
  CHECK(both.client.stats().in_flight == 0);
  stand_in::fail_request(pair_of(both.client), IBV_WC_RETRY_EXC_ERR);
  CHECK(failure_of(co_await both.client.recv()) == errc::peer_lost);
  must(co_await both.client.close());  // Nothing of the user's was lost.
}

SCRIPTED_CASE("no more messages than recv_depth are posted at once, though more are taken") {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 8, rights::write);
  stand_in::hold(stage::requests);
  for (int i = 0; i < 100; ++i) must(co_await both.client.write(bytes_of("free"), far.region));
  co_await settle(t.loop);
  CHECK(counts_of(both.client).not_carried_out == 100);
  stand_in::release(stage::requests);
  must(co_await both.client.flush());
  stand_in::hold(stage::requests);
  co_await send_patterns(both.client, 128, 20);
  co_await settle(t.loop);
  CHECK(counts_of(both.client).not_carried_out == 32);
  stand_in::release(stage::requests);
  co_await expect_patterns(both.server, 128, 20);
}

SCRIPTED_CASE("messages that are kept back stay whole, whatever is queued behind them") {
  constexpr std::size_t count = 3000;
  ends both = co_await t.connect({.send_depth = 40, .recv_depth = 10});
  const auto size_of = [](std::size_t number) { return number / 37 % 3 == 0 ? 1 : number % 200; };
  const auto send_all = [&]() -> task<> {
    for (std::size_t number = 0; number < count; ++number) {
      const auto bytes = pattern(size_of(number), number);
      must(co_await both.client.send(bytes));
      if (number % 7 == 0) must(co_await t.loop.schedule());
    }
  };
  const auto take_all = [&]() -> task<> {
    for (std::size_t number = 0; number < count; ++number) {
      REQUIRE(holds_pattern(must(co_await both.server.recv()).bytes(), size_of(number), number));
      if (number % 3 == 0) must(co_await t.loop.schedule());
    }
  };
  co_await when_all(tasks(send_all(), take_all()));
}
