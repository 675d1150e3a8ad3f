// Where Soft-iWARP differs from Soft-RoCE. It needs the guest of `tools/dev guest --iwarp`.
#include <rdma/rdma_verbs.h>

#include <thread>

#include <cordma/lib/rdma/device_registry.hpp>

#include "tests/rdma_support/change.hpp"
#include "tests/rdma_support/fault_clock.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/channels.hpp"

using namespace test;

namespace {

struct iwarp_bed : bed {
  explicit iwarp_bed(reactor& given) : bed(given) {
    REQUIRE(setting("CORDMA_GUEST_DRIVER") == "siw");
  }
};

// A client in plain verbs, which sends so many messages at once, and waits for the end.
void flood(const std::string& port, int count) {
  const rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* server = nullptr;
  REQUIRE(rdma_getaddrinfo("192.0.2.2", port.c_str(), &hints, &server) == 0);
  ibv_qp_init_attr shape{.cap = {64, 1, 1, 1, 16}, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_ep(&id, server, nullptr, &shape) == 0);
  REQUIRE(rdma_connect(id, nullptr) == 0);
  ibv_qp_attr state{};
  for (std::uint64_t word = 0; state.qp_state != IBV_QPS_ERR;) {
    ibv_wc sent{};
    if (count-- > 0 && rdma_post_send(id, nullptr, &word, 8, nullptr, IBV_SEND_INLINE) == 0) {
      rdma_get_send_comp(id, &sent);
    }
    REQUIRE(ibv_query_qp(id->qp, &state, IBV_QP_STATE, &shape) == 0);
  }
  rdma_destroy_ep(id);
  rdma_freeaddrinfo(server);
}

task<std::chrono::nanoseconds> longest_turn_during(reactor& loop, const started<connection>& work) {
  std::chrono::nanoseconds longest{0};
  while (!work.done()) {
    const auto before = std::chrono::steady_clock::now();
    must(co_await loop.sleep_for(10ms));
    longest =
        std::max<std::chrono::nanoseconds>(longest, std::chrono::steady_clock::now() - before);
  }
  co_return longest;
}

}  // namespace

URING_CASE("a read resumes only with its data, whatever is posted behind it", iwarp_bed& t) {
  constexpr std::size_t size = 1 << 20;
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, size, rights::read);
  const buffer near = t.allocate(size);
  for (std::uint64_t round = 0; round < 5; ++round) {
    fill(far.memory.bytes(), round);
    const auto read_and_check = [&]() -> task<> {
      must(co_await both.client.read(near, far.region));
      CHECK(holds_pattern(near.bytes().last(size), size, round));
    };
    co_await when_all(tasks(read_and_check(), send_patterns(both.client, 1, 8)));
    must(co_await both.server.recv());
  }
}

URING_CASE("both sides can read far beyond the read depth at once", iwarp_bed& t) {
  ends both = co_await t.connect();
  const shared_memory on_server = co_await t.share(both.server, 30'000, rights::read);
  const shared_memory on_client = co_await t.share(both.client, 30'000, rights::read);
  const buffer near = t.allocate(30'000);
  const std::vector<transfer> from_server(200, {near, on_server.region});
  const std::vector<transfer> from_client(200, {near, on_client.region});
  const auto [first, second] =
      co_await when_all(both.client.read(from_server), both.server.read(from_client));
  CHECK((first && second));
}

// TCP then still holds the pages of a message when its staging memory could be used again.
URING_CASE("a channel's messages arrive whole over a slow link", iwarp_bed& t) {
  channel_ends both = co_await connect_channels(t);
  const change slow = impair_link("delay 5ms");
  co_await when_all(
      tasks(send_patterns(both.client, 200, 20'000), expect_patterns(both.server, 200, 20'000)));
}

URING_CASE("a plain listener serves TCP, which takes the port that iWARP would", iwarp_bed& t) {
  for (const char* address : {"192.0.2.2:0", "0.0.0.0:7471"}) {
    listener listening = must(t.context.listen(address));
    const std::string port = listening.address().substr(listening.address().rfind(':'));
    const std::string target = "tcp://192.0.2.2" + port;
    auto [client, server] = co_await when_all(t.context.connect(target), listening.accept());
    ends both{must(std::move(client)), must(std::move(server))};
    co_await expect_healthy(both);
    // A client on another host tries this first, and must soon go on to TCP.
    const error cause = failure_of(co_await t.context.connect("rdma://192.0.2.2" + port));
    CHECK(cause != errc::rejected);
    CHECK(cause.code());
  }
}

URING_CASE("a cut link ends every waiter, and holds up no reactor", iwarp_bed& t) {
  ends idle = co_await t.connect({.keepalive = 1s}, {.keepalive = 0ms});
  ends busy = co_await t.connect({.close_timeout = 60s, .keepalive = 0ms});
  const shared_memory far = co_await t.share(busy.server, 100'000, rights::write);
  const buffer near = t.allocate(100'000);
  const listener listening = t.listen();
  const change cut = cut_link();
  const fault_clock since("the link was cut", 15s);
  const started dialing(t.loop, t.dial(listening, {.connect_timeout = 1s}));
  co_await send_patterns(busy.client, 3, 100);
  CHECK(co_await longest_turn_during(t.loop, dialing) < 3s);  // TCP would try for two minutes.
  co_await when_all(tasks(expect_lost(since, idle.client.recv()),
                          expect_lost<void>(since, busy.client.write(near, far.region)),
                          expect_lost(since, busy.client.flush())));
  idle.server.abort();
  busy.server.abort();
}

URING_CASE("a connect that no program answers times out, and holds up no reactor", iwarp_bed& t) {
  const listener listening = t.listen();
  started dialing(t.loop, t.dial(listening, {.connect_timeout = 200ms}));
  CHECK(co_await longest_turn_during(t.loop, dialing) < 3s);  // The driver would wait 10 s.
  CHECK(failure_of(co_await dialing.outcome()) == errc::timed_out);
}

URING_CASE("a write to a revoked region fails, and is no clean close on either side",
           iwarp_bed& t) {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  must(co_await far.right.revoke());
  const buffer near = t.allocate_pattern(64, 1);
  const error cause = failure_of(co_await both.client.write(near, far.region));
  CHECK(cause == errc::peer_lost);
  CHECK(mentions(cause, "its exposure revoked"));
  CHECK(failure_of(co_await both.server.recv()) == errc::peer_lost);
}

URING_CASE("a fast sender is held back, and loses nothing", iwarp_bed& t) {
  ends both = co_await t.connect({.recv_depth = 4});
  co_await send_patterns(both.client, 50, 100);
  CHECK(failure_of(co_await both.client.flush().timeout(200ms)) == errc::timed_out);
  co_await expect_patterns(both.server, 50, 100);
  must(co_await both.client.close());
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
}

URING_CASE("an overrun by a peer that is not cordma is reported as one", iwarp_bed& t) {
  listener listening = t.listen({.recv_depth = 4});
  const std::string port = listening.address().substr(listening.address().rfind(':') + 1);
  const std::jthread sender([&] { flood(port, 40); });
  connection server = must(co_await listening.accept());
  co_await until(t.loop, [&] { return server.native_handle().id == nullptr; });
  for (int i = 0; i < 4; ++i) CHECK(must(co_await server.recv()).size() == 8);
  const error cause = failure_of(co_await server.recv());
  CHECK(cause == errc::peer_lost);
  CHECK(mentions(cause, "overrun this side"));
}

// The client is on a thread of its own, so that it can send while the server is still accepting.
URING_CASE("a first message never stalls, whichever side sends it", iwarp_bed& t) {
  constexpr int count = 100;
  constexpr connection_options quiet{.max_message_size = 64, .keepalive = 0ms};
  listener listening = t.listen(quiet);
  const auto talk = [](connection peer, bool begins) -> task<> {
    if (begins) must(co_await peer.send(bytes_of("first")));
    CHECK((co_await peer.recv().timeout(3s)).has_value());
    if (!begins) must(co_await peer.send(bytes_of("second")));
    CHECK((co_await peer.close()).has_value());
  };
  const auto dial_all = [&](bed& own) -> task<> {
    for (int i = 0; i < count; ++i)
      co_await talk(must(co_await own.dial(listening, quiet)), i % 4 != 0);
  };
  const std::jthread client([&] {
    uring_reactor loop;
    bed own(loop);
    loop.run(dial_all(own));
  });
  for (int i = 0; i < count; ++i) co_await talk(must(co_await listening.accept()), i % 4 == 0);
}

URING_CASE("the key that a read shows the peer gives it no right to write", iwarp_bed& t) {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 8, rights::read);
  const buffer near = t.allocate(100'000);
  must(co_await both.client.read(near.subslice(0, 8), far.region));
  const auto adapter = must(detail::shared_device(*both.client.native_handle().id->verbs));
  const ibv_mr* const region = adapter->known_region_of(detail::slice_access::block_of(near));
  const remote_region beyond{reinterpret_cast<std::uintptr_t>(&near.bytes()[5000]), 8,
                             region->lkey};
  must(co_await both.server.write(bytes_of("intruder"), beyond));
  CHECK(failure_of(co_await both.client.recv().timeout(5s)) == errc::access_denied);
  CHECK(is_zero(near.bytes()));
}

URING_CASE("connections on a shared receive queue get no message that nobody sent", iwarp_bed& t) {
  ends both = co_await t.connect({.shared_receive_memory = 1 << 20});
  co_await expect_healthy(both);
  must(co_await both.server.close());
  CHECK(failure_of(co_await both.client.recv()) == errc::closed);
}
