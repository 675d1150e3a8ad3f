// The reuse of memory windows.
#include <set>

#include "tests/scripted/scripted_bed.hpp"
#include "tests/support/channels.hpp"

using namespace test;

namespace {

std::size_t system_calls_for_exposures() {
  return calls_of("ibv_alloc_mw") + calls_of("ibv_dealloc_mw") + calls_of("ibv_reg_mr") +
         calls_of("ibv_dereg_mr");
}

constexpr stand_in::capabilities as_soft_roce{.vendor = 0xffffff};

}  // namespace

SCRIPTED_CASE("an exposure for each request makes no system call, and no key comes twice") {
  const std::string_view way =
      each_of(std::array{"revoke", "invalidate", "invalidate on Soft-RoCE"});
  if (way == "invalidate on Soft-RoCE") stand_in::offer(as_soft_roce);
  ends both = co_await t.connect();
  const buffer memory = t.allocate(100'000);
  const buffer near = t.allocate_pattern(4096, 1);
  std::set<std::uint64_t> keys;
  std::size_t before = 0;
  for (std::size_t round = 0; round < 600; ++round) {
    if (round == 4) before = system_calls_for_exposures();
    exposure right =
        must(co_await both.server.expose(memory.subslice(round % 4 * 4096, 4096), rights::write));
    REQUIRE(keys.insert(right.region().key).second);
    must(co_await both.client.write(near, right.region()));
    if (way == "revoke") {
      must(co_await right.revoke());
    } else {
      must(co_await both.client.send(bytes_of("done")).with_invalidate(right.region()));
      REQUIRE(must(co_await both.server.recv()).invalidated() == right.region().key);
    }
  }
  CHECK(system_calls_for_exposures() - before == 4);  // A window is replaced after 255 binds.
}

SCRIPTED_CASE("a channel binds the same window for each slice") {
  channel_ends both = co_await connect_channels(t);
  const buffer from = t.allocate_pattern(100'000, 1);
  const buffer into = t.allocate(100'000);
  std::size_t before = 0;
  for (int round = 0; round < 20; ++round) {
    if (round == 1) before = system_calls_for_exposures();
    const auto [sent, taken] = co_await when_all(both.client.send(from), both.server.recv(into));
    REQUIRE((sent && taken));
  }
  CHECK(both.server.stats().bytes_read == 20 * 100'000);
  CHECK(system_calls_for_exposures() == before);
}

SCRIPTED_CASE("a revocation behind work that the peer holds up frees the window at once") {
  ends both = co_await t.connect({.recv_depth = 0});
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  must(co_await both.server.send(bytes_of("never read")));
  must(co_await far.right.revoke());
  CHECK(live("window") == 0);
  both.server.abort();
}

SCRIPTED_CASE("a revocation waits for its request, and ends with the connection") {
  const bool ends_meanwhile = each_of(std::array{"finishes", "aborted"}) == "aborted";
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  stand_in::hold(stage::requests);
  started first(t.loop, far.right.revoke());
  started second(t.loop, far.right.revoke());
  first.request_stop();
  co_await settle(t.loop);
  CHECK_FALSE((first.done() || second.done()));
  ends_meanwhile ? both.server.abort() : stand_in::release(stage::requests);
  must(co_await first.outcome());
  must(co_await second.outcome());
  CHECK(live("window") == (ends_meanwhile ? 0 : 1));
}

SCRIPTED_CASE("a window that the peer has just invalidated is not invalidated again") {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  stand_in::hold(stage::requests);
  must(co_await both.client.send(bytes_of("done")).with_invalidate(far.region));
  co_await settle(t.loop);
  stand_in::release(stage::requests);
  must(co_await far.right.revoke());
  CHECK(must(co_await both.server.recv()).invalidated() == far.region.key);
  co_await expect_healthy(both);
}
