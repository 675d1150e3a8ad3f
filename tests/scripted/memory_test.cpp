// A device that carries requests out late. A sanitizer does not see a real one do that; canaries
// do.
#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

constexpr std::size_t canary_size = 1000;
constexpr std::uint64_t own_pattern = 1, far_pattern = 2, canary_pattern = 3;

op<void> begin_transfer(std::string_view verb, connection& peer, slice memory, remote_region far) {
  if (verb == "read") return peer.read(memory, far);
  if (verb == "write") return peer.write(memory, far);
  return peer.send(memory);
}

task<> leave_early(bed& t, std::string_view verb, std::string_view way) {
  ends both = co_await t.connect({.cancel_grace = 1ms});
  const shared_memory far =
      co_await t.share(both.server, canary_size, rights::read | rights::write);
  fill(far.memory.bytes(), far_pattern);
  auto memory = pattern(canary_size, own_pattern);
  buffer registered = must(t.context.register_memory(memory));
  stand_in::hold(stage::requests);
  started pending(t.loop, begin_transfer(verb, both.client, registered, far.region));
  co_await settle(t.loop);
  REQUIRE(counts_of(both.client).not_carried_out == 1);
  REQUIRE_FALSE(pending.done());

  if (way == "destroyed, and halting fails") stand_in::fail({.call = "ibv_modify_qp"});
  if (way.starts_with("destroyed")) pending.destroy();
  if (way == "its buffer destroyed") registered = {};
  if (way == "cancelled") pending.request_stop();
  if (way == "aborted") both.client.abort();
  if (way == "its connection destroyed") both.client = {};
  if (way.find("destroyed") == way.npos || way == "its connection destroyed") {
    CHECK(failure_of(co_await pending.outcome()) == errc::cancelled);
  }
  fill(memory, canary_pattern);
  stand_in::release(stage::requests);
  CHECK(failure_of(co_await both.server.recv()) == errc::closed);
  CHECK(holds_pattern(memory, canary_size, canary_pattern));
  CHECK(holds_pattern(far.memory.bytes(), canary_size, far_pattern));
}

}  // namespace

SCRIPTED_CASE("a late device touches no memory of an operation that has resumed or is gone") {
  const std::string_view way =
      each_of(std::array{"destroyed", "destroyed, and halting fails", "its buffer destroyed",
                         "cancelled", "aborted", "its connection destroyed"});
  for (const std::string_view verb : {"read", "write", "send"}) {
    CAPTURE(verb);
    co_await leave_early(t, verb, way);
  }
}

SCRIPTED_CASE("a late device sends what a copied operation was given, and the others wait for it") {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, canary_size, rights::write);
  for (const std::size_t size : {8UL, canary_size}) {
    stand_in::hold(stage::requests);
    auto bytes = pattern(size, 0);
    must(co_await both.client.send(bytes));
    must(co_await both.client.write(bytes, far.region));
    fill(bytes, canary_pattern);
    const buffer lent = t.allocate_pattern(canary_size, 0);
    started sending(t.loop, both.client.send(lent));
    co_await settle(t.loop);
    CHECK(counts_of(both.client).not_carried_out == 3);
    CHECK_FALSE(sending.done());
    stand_in::release(stage::requests);
    must(co_await sending.outcome());
    co_await expect_patterns(both.server, 1, size);
    co_await expect_patterns(both.server, 1, canary_size);
    CHECK(holds_pattern(far.memory.bytes().first(size), size, 0));
  }
}

SCRIPTED_CASE("a peer's late write misses memory that was revoked, also where revoking failed") {
  const std::string_view failing = each_of(std::array{"nothing", "ibv_dealloc_mw", "ibv_dereg_mr"});
  stand_in::offer({.has_windows = failing != "ibv_dereg_mr"});
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 8, rights::write);
  const std::size_t regions = live("region");
  stand_in::hold(stage::requests);
  must(co_await both.client.write(bytes_of("too late"), far.region));
  co_await settle(t.loop);
  REQUIRE(counts_of(both.client).not_carried_out == 1);
  must(co_await both.server.write(bytes_of(""), {}));  // Behind this a window must be freed.
  stand_in::fail({.call = std::string(failing)});
  const error cause = failure_of(co_await far.right.revoke());
  CHECK((failing == "nothing" ? !cause.code() : mentions(cause, failing)));
  stand_in::release(stage::requests);
  CHECK(failure_of(co_await both.client.flush()).code());
  CHECK(failure_of(co_await both.server.recv()).code());
  CHECK(is_zero(far.memory.bytes()));
  // No key is left, which without windows would work on other connections too.
  CHECK(live("window") == 0);
  CHECK(live("region") == regions - (failing == "ibv_dereg_mr" ? 5 : 4));
}

SCRIPTED_CASE("a window that cannot be freed as its connection ends is tried again") {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 8, rights::write);
  stand_in::fail({.call = "ibv_dealloc_mw"});
  both.server.abort();
  must(co_await far.right.revoke());
  CHECK(stand_in::so_far().failed_calls == 1);
  CHECK(live("window") == 0);
}

SCRIPTED_CASE("without windows, a key that outlives its connection is not reported as revoked") {
  stand_in::offer({.has_windows = false});
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 8, rights::write);
  stand_in::fail({.call = "ibv_dereg_mr", .lasts = true});
  both.server.abort();
  CHECK(mentions(failure_of(co_await far.right.revoke()), "ibv_dereg_mr"));
}
