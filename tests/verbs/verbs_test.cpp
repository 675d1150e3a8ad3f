// What only the verbs transport has.
#include <rdma/rdma_cma.h>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/rdma/cm_channel.hpp>
#include <cordma/lib/rdma/device_registry.hpp>

#include "tests/support/bed.hpp"

using namespace test;

namespace {

ibv_qp_attr attributes_of(const connection& peer) {
  ibv_qp_attr now{};
  ibv_qp_init_attr at_creation{};
  REQUIRE(ibv_query_qp(peer.native_handle().queue_pair, &now, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER,
                       &at_creation) == 0);
  return now;
}

}  // namespace

TASK_CASE("a plain address serves shared memory and RDMA on one port", bed& t) {
  const std::string host = setting("CORDMA_TEST_ADDRESS").substr(std::size("rdma://") - 1);
  listener listening = must(t.context.listen(host));
  for (const auto& [prefix, transport] :
       {std::pair{"", "shm"}, {"shm://", "shm"}, {"rdma://", "rdma"}}) {
    const std::string address = prefix + listening.address();
    auto [client, server] = co_await when_all(t.context.connect(address), listening.accept());
    ends both{must(std::move(client)), must(std::move(server))};
    CHECK(both.client.transport() == transport);
    CHECK(both.server.transport() == transport);
    co_await expect_healthy(both);
  }
}

TASK_CASE("a plain address falls back to RDMA, and a port taken for RDMA is taken", bed& t) {
  listener listening = t.listen();
  const std::string plain = listening.address().substr(std::size("rdma://") - 1);
  CHECK(t.context.listen(plain).error() == errc::address_in_use);
  auto [client, server] = co_await when_all(t.context.connect(plain), listening.accept());
  CHECK(client.value().transport() == "rdma");
  listening.close();
  const error cause = failure_of(co_await t.context.connect(plain));
  CHECK(cause == errc::refused);
  CHECK(mentions(cause, "shm://" + plain));
  CHECK(mentions(cause, "rdma://" + plain));
}

URING_CASE("the extended calls carry each kind of request on a real device", reactor& loop) {
  detail::device_traits::all_prefer_extended_post = true;
  bed t(loop);
  ends both = co_await t.connect({.keepalive = 20ms});
  detail::device_traits::all_prefer_extended_post = false;
  REQUIRE(ibv_qp_to_qp_ex(both.client.native_handle().queue_pair) != nullptr);
  for (const std::size_t size : {0, 64, 5000}) {
    co_await send_patterns(both.client, 10, size);
    co_await expect_patterns(both.server, 10, size);
  }
  const shared_memory far =
      co_await t.share(both.server, 4096, rights::read | rights::write | rights::atomic);
  CHECK(must(co_await both.client.fetch_add(far.region, 5)) == 0);
  CHECK(must(co_await both.client.compare_swap(far.region, 5, 9)) == 5);
  CHECK(must(co_await both.client.fetch_add(far.region, 0)) == 9);
  const buffer near = t.allocate_pattern(4096, 1), back = t.allocate(4096);
  must(co_await both.client.write(near, far.region));
  must(co_await both.client.write(near.subslice(0, 8), far.region).with_immediate(7));
  CHECK(must(co_await both.server.recv()).immediate() == 7);
  must(co_await both.client.read(back, far.region));
  CHECK(holds_pattern(back.bytes(), 4096, 1));
  must(co_await loop.sleep_for(100ms));  // A keepalive is a write with no entry.
  // Soft-RoCE's provider in rdma-core 44 takes all entries to be as long as the first.
  const std::array halves{near.subslice(0, 2048), near.subslice(2048, 2048)};
  must(co_await both.client.send(halves).with_immediate(8));
  const message gathered = must(co_await both.server.recv());
  CHECK((gathered.immediate() == 8 && holds_pattern(gathered.bytes(), 4096, 1)));
  must(co_await both.client.send(bytes_of("done")).with_invalidate(far.region));
  CHECK(must(co_await both.server.recv()).invalidated() == far.region.key);
}

TASK_CASE("a connection gives its queue pair and id until it ends", bed& t) {
  ends both = co_await t.connect();
  for (const connection* each : {&both.client, &both.server}) {
    const native_handles native = each->native_handle();
    CHECK(native.id->qp == native.queue_pair);
    CHECK(each->info().device == ibv_get_device_name(native.id->verbs->device));
    CHECK(attributes_of(*each).qp_state == IBV_QPS_RTS);
    CHECK(attributes_of(*each).min_rnr_timer == 4);
  }
  must(co_await both.client.close());
  CHECK(both.client.native_handle().queue_pair == nullptr);
  CHECK(both.client.native_handle().id == nullptr);
}

TASK_CASE("connections on one device share a completion queue and a protection domain", bed& t) {
  const ends first = co_await t.connect();
  const ends second = co_await t.connect();
  bed other(t.loop);
  const ends elsewhere = co_await other.connect();
  const auto pair_of = [](const ends& both) { return both.server.native_handle().queue_pair; };
  CHECK(pair_of(first)->send_cq == pair_of(second)->recv_cq);
  CHECK(pair_of(first)->send_cq != pair_of(elsewhere)->send_cq);
  CHECK(pair_of(first)->pd == pair_of(elsewhere)->pd);
}

TASK_CASE("the work of one turn is one post, with one completion for a run of writes", bed& t) {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 64, rights::write);
  const buffer near = t.allocate(64);
  const connection_stats before = both.client.stats();
  connection& peer = both.client;
  (void)co_await when_all(peer.write(near, far.region), peer.write(near, far.region),
                          peer.write(near, far.region));
  CHECK(peer.stats().posts == before.posts + 1);
  CHECK(peer.stats().completions == before.completions + 1);

  const std::vector<transfer> batch(4096, {near, far.region});
  must(co_await peer.write(batch));
  CHECK(peer.stats().posts - before.posts <= 4096 / 16);
  CHECK(peer.stats().completions - before.completions <= 4096 / 16);
}

TASK_CASE("receives that are released in one turn are reposted in one call", bed& t) {
  ends both = co_await t.connect();
  co_await send_patterns(both.client, 20, 10);
  std::vector<message> held;
  while (held.size() < 20) held.push_back(must(co_await both.server.recv()));
  const std::uint64_t before = both.server.stats().posts;
  held.clear();
  must(co_await t.loop.schedule());
  CHECK(both.server.stats().posts == before + 1);
}

TASK_CASE("keepalive finds a peer that has gone silent", bed& t) {
  ends both = co_await t.connect({.keepalive = 100ms}, {.keepalive = 0ms});
  // A queue pair that is reset answers nothing and tells nobody, like a host that has lost power.
  ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
  REQUIRE(ibv_modify_qp(both.server.native_handle().queue_pair, &reset, IBV_QP_STATE) == 0);
  const error cause = failure_of(co_await both.client.recv());
  CHECK(cause == errc::peer_lost);
  CHECK(mentions(cause, "a keepalive ended with \"transport retry counter exceeded\""));
}

TEST_CASE("a refused write is access_denied, though the peer's disconnect is seen first") {
  uring_reactor loop;
  bed t(loop);
  ends both = loop.run(t.connect());
  const buffer near = t.allocate(64);
  const native_handles native = both.client.native_handle();
  started writing(loop, both.client.write(near, {4096, 64, 1}));
  // One turn that posts the write, and polls for nothing after it.
  const auto& scheduler = detail::reactor_access::scheduler_of(loop);
  scheduler->call([&] { scheduler->turn(); });
  ibv_qp_attr now{};
  ibv_qp_init_attr at_creation{};
  do {
    REQUIRE(ibv_query_qp(native.queue_pair, &now, IBV_QP_STATE, &at_creation) == 0);
  } while (now.qp_state != IBV_QPS_ERR);
  // Handed to the link directly, since the real event wins this race only now and then.
  detail::cm_event disconnect{.type = RDMA_CM_EVENT_DISCONNECTED};
  scheduler->call(
      [&] { static_cast<detail::cm_handler*>(native.id->context)->on_event(disconnect); });
  CHECK(failure_of(loop.run(writing.outcome())) == errc::access_denied);
}

TASK_CASE("without memory windows, an exposure is a registration of that slice", bed& t) {
  ends both = co_await t.connect();
  const auto adapter = must(detail::shared_device(*both.server.native_handle().id->verbs));
  bool& has_windows = const_cast<bool&>(adapter->traits().has_windows);
  const buffer near = t.allocate_pattern(64, 1);
  const buffer far = t.allocate(64);
  const bool had_windows = std::exchange(has_windows, false);
  auto right = co_await both.server.expose(far, rights::write);
  has_windows = had_windows;
  must(co_await both.client.write(near, right.value().region()));
  CHECK(holds_pattern(far.bytes(), 64, 1));
  must(co_await right->revoke());
  CHECK(failure_of(co_await both.client.write(near, right->region())) == errc::access_denied);
}

TASK_CASE("addresses that are on no RDMA device say so", bed& t) {
  for (const error& cause : {t.context.listen("rdma://127.0.0.1:0").error(),
                             t.context.listen("rdma://198.51.100.7:0").error()}) {
    CHECK(cause == errc::unreachable);
    CHECK(mentions(cause, "is on no RDMA device of this host"));
  }
  const error cause = failure_of(co_await t.context.connect("rdma://localhost:7471"));
  CHECK(cause == errc::unreachable);
  CHECK(mentions(cause, "loopback is on no RDMA device"));
}
