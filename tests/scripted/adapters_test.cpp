// Where a vendor's driver differs in a way that the conformance suite does not reach.
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <set>

#include <cordma/lib/memory/mapping.hpp>

#include "tests/scripted/scripted_bed.hpp"

using namespace test;

SCRIPTED_CASE("on ConnectX a send_depth that is too large is lowered, and the inline size stays") {
  stand_in::offer(stand_in::personality("mlx5"));
  ends deep = co_await t.connect({.send_depth = 8000, .recv_depth = 0}, {});
  stand_in::hold(stage::requests);
  std::deque<started<void>> sends;
  for (int i = 0; i < 5000; ++i) sends.emplace_back(t.loop, deep.client.send(bytes_of("x")));
  co_await settle(t.loop);
  CHECK(counts_of(deep.client).not_carried_out == 4000);
  stand_in::release(stage::requests);
  for (int i = 0; i < 5000; ++i) must(co_await deep.server.recv());
  CHECK((co_await t.connect()).client.info().max_inline == 188);
}

SCRIPTED_CASE("ConnectX posts through the extended calls, if its provider has them") {
  stand_in::capabilities offered = stand_in::personality("mlx5");
  offered.has_extended_calls = each_of(std::array{"mlx5", "mlx4"}) == "mlx5";
  stand_in::offer(offered);
  ends both = co_await t.connect();
  const ibv_qp_ex* const calls = ibv_qp_to_qp_ex(both.client.native_handle().queue_pair);
  REQUIRE((calls != nullptr) == offered.has_extended_calls);
  co_await expect_healthy(both);
  if (calls != nullptr) CHECK(calls->wr_id != 0);
}

SCRIPTED_CASE("on ConnectX an exposure of over 2 GiB works") {
  constexpr std::size_t size = (std::size_t{1} << 31) + 4096;
  stand_in::offer(stand_in::personality("mlx5"));
  const auto pages =
      must(detail::mapping::with_flags(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
  ends both = co_await t.connect();
  const buffer far = must(t.context.register_memory(pages.bytes()));
  const exposure right = must(co_await both.server.expose(far, rights::write));
  must(co_await both.client.write(bytes_of("last"), right.region().subregion(size - 4, 4)));
  must(co_await both.client.flush());
  CHECK(text_of(pages.bytes().last(4)) == "last");
}

SCRIPTED_CASE("on MANA nothing is inline, and the queues fit a completion queue") {
  stand_in::offer(stand_in::personality("mana"));
  ends both = co_await t.connect({.send_depth = 100'000});
  CHECK(both.client.info().max_inline == 0);
  co_await expect_healthy(both);
}

SCRIPTED_CASE("on Broadcom the windows that it claims are not used") {
  stand_in::offer(stand_in::personality("bnxt_re"));
  errno = ENOMEM;
  ends both = co_await t.connect();
  CHECK(both.client.info().max_inline == 96);
  CHECK_FALSE(both.client.info().has_memory_windows);
  const shared_memory far = co_await t.share(both.server, 8, rights::write);
  CHECK(calls_of("ibv_alloc_mw") == 1);
}

SCRIPTED_CASE("a client has its short receiver-not-ready timer before the server may send") {
  co_await expect_new_connection_works(t);
  CHECK(stand_in::so_far().late_timers == 0);
}

SCRIPTED_CASE("the traffic class and the ACK timeout reach rdmacm only if they are given") {
  using options = std::vector<std::pair<int, std::uint8_t>>;
  co_await expect_new_connection_works(t);
  CHECK(stand_in::so_far().id_options.empty());
  co_await t.connect({.traffic_class = 106, .ack_timeout = 4200us}, {.ack_timeout = 1us});
  const options expected{
      {RDMA_OPTION_ID_TOS, 106}, {RDMA_OPTION_ID_ACK_TIMEOUT, 11}, {RDMA_OPTION_ID_ACK_TIMEOUT, 1}};
  CHECK(stand_in::so_far().id_options == expected);
}

SCRIPTED_CASE("contexts take different completion vectors") {
  stand_in::offer({.completion_vectors = 4});
  std::deque<bed> beds;
  std::vector<ends> kept;
  while (beds.size() < 4) kept.push_back(co_await beds.emplace_back(t.loop).connect());
  const std::vector<int> taken = stand_in::so_far().completion_vectors;
  CHECK(std::set(taken.begin(), taken.end()).size() == 4);
}

SCRIPTED_CASE("only memory that asks for relaxed ordering gets it") {
  ends both = co_await t.connect();
  std::vector<std::byte> own(300'000);
  const buffer strict = t.allocate(100'000);
  const buffer allocated = must(t.context.allocate(49 * 4096UL, {.relaxed_ordering = true}));
  const buffer registered = must(t.context.register_memory(own, {.relaxed_ordering = true}));
  std::vector<std::size_t> relaxed;
  for (const auto& [size, access] : stand_in::so_far().registrations) {
    if ((access & IBV_ACCESS_RELAXED_ORDERING) != 0) relaxed.push_back(size);
  }
  const std::vector expected{allocated.size(), registered.size()};
  CHECK(relaxed == expected);
}

SCRIPTED_CASE("libibverbs is prepared for a fork only where the kernel needs that") {
  const bool is_old = each_of(std::array{"old kernel", "new kernel"}) == "old kernel";
  if (is_old) stand_in::require_fork_init();
  stand_in::before("ibv_reg_mr", [=] { CHECK(calls_of("ibv_fork_init") == (is_old ? 1 : 0)); });
  co_await expect_new_connection_works(t);
}

SCRIPTED_CASE("when an address moves in a bond, its connections end and its listener goes on") {
  listener listening = t.listen();
  auto [client, server] = co_await when_all(t.dial(listening), listening.accept());
  stand_in::fail({.call = "rdma_bind_addr", .number = EADDRINUSE});
  stand_in::announce_address_change();
  for (connection* each : {&*client, &*server}) {
    CHECK(failure_of(co_await each->recv()) == errc::peer_lost);
  }
  co_await until(t.loop, [] { return calls_of("rdma_listen") == 2; });
  auto [again, accepted] = co_await when_all(t.dial(listening), listening.accept());
  ends both{must(std::move(again)), must(std::move(accepted))};
  co_await expect_healthy(both);
}
