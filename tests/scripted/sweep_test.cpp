// Each call, and each event of the connection manager, fails in turn.
#include <set>

#include "tests/scripted/scripted_bed.hpp"
#include "tests/scripted/whole_life.hpp"

using namespace test;

namespace {

using call_names = std::set<std::string_view>;

bool is_always_harmless(std::string_view call) {
  return call_names{
      "ibv_query_port",     // It can only lower the limit on one transfer.
      "rdma_get_cm_event",  // The event stays, for the next call.
      "rdma_disconnect",    // Destroying the id tells the peer too.
      "ibv_dereg_mr",       // These three come from destructors, which have no one to tell.
      "ibv_destroy_cq",    "ibv_dealloc_pd",
  }
      .contains(call);
}

// ibv_modify_qp also tunes a timer, and halts what is destroyed next.
bool is_harmless_at_times(std::string_view call) {
  return call_names{"ibv_poll_cq", "ibv_req_notify_cq", "ibv_get_cq_event", "ibv_dealloc_mw",
                    "ibv_modify_qp"}
      .contains(call);
}

struct swept_life {
  std::vector<error> errors;
  stand_in::history seen;

  bool names(std::string_view step) const {
    return std::ranges::any_of(
        errors, [&](const error& each) { return each.message().find(step) != std::string::npos; });
  }
  std::string story() const {
    std::string all;
    for (const error& each : errors) all += "\n  " + each.message();
    return all;
  }
};

task<> live_with_script(bed& t, const std::function<void()>& script, swept_life& outcome) {
  bed far(t.loop, {.spin = 0us});
  script();
  outcome.errors = co_await live_whole_life(t, far);
  outcome.seen = stand_in::so_far();
  stand_in::fail({});
  stand_in::replace_event(SIZE_MAX, {}, 0);
  const std::vector<error> afterwards = co_await live_whole_life(t, far);
  for (const error& each : afterwards) FAIL_CHECK("a later connection failed: ", each);
}

swept_life live_with(reactor_kind kind, const std::function<void()>& script) {
  swept_life outcome;
  run_scripted(kind, [&](bed& t) { return live_with_script(t, script, outcome); });
  // Only a timer ends what would otherwise hang.
  for (const error& each : outcome.errors) CHECK_MESSAGE(each != errc::timed_out, each);
  return outcome;
}

struct error_event {
  rdma_cm_event_type type;
  int status;
  errc kind;
};
constexpr error_event error_events[] = {
    {RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH, errc::unreachable},
    {RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT, errc::unreachable},
    {RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, errc::unreachable},
    {RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO, errc::device_error},
    {RDMA_CM_EVENT_REJECTED, 10, errc::refused},
    {RDMA_CM_EVENT_DEVICE_REMOVAL, 0, errc::device_removed},
};

}  // namespace

REACTOR_CASE("each call of a connection's life fails in turn") {
  const swept_life undisturbed = live_with(kind, [] {});
  REQUIRE_MESSAGE(undisturbed.errors.empty(), undisturbed.story());
  REQUIRE(undisturbed.seen.calls.size() >= 25);
  for (const auto& counted : undisturbed.seen.calls) {
    const std::string& call = counted.first;
    bool ever_named = false;
    for (std::size_t after = 0;; ++after) {
      INFO(call, " fails after ", after);
      const swept_life life =
          live_with(kind, [&] { stand_in::fail({.call = call, .after = after}); });
      INFO(life.story());
      if (life.seen.failed_calls == 0) break;
      ever_named |= life.names(call);
      if (is_always_harmless(call)) {
        CHECK(life.errors.empty());
      } else {
        CHECK((life.names(call) || (life.errors.empty() && is_harmless_at_times(call))));
      }
    }
    CHECK_MESSAGE(ever_named != is_always_harmless(call), call);
  }
}

REACTOR_CASE("each event of a handshake turns into each error event in turn") {
  constexpr std::size_t servers_event = 3;  // after the client's address, route and answer
  for (const error_event& row : error_events) {
    for (std::size_t after = 0; after <= servers_event; ++after) {
      const std::string name = rdma_event_str(row.type);
      INFO(name, " after ", after);
      const swept_life life =
          live_with(kind, [&] { stand_in::replace_event(after, row.type, row.status); });
      INFO(life.story());
      REQUIRE(life.seen.events_replaced == 1);
      const bool client_gave_up = after == servers_event && row.type == RDMA_CM_EVENT_REJECTED;
      const errc expected = client_gave_up ? errc::closed : row.kind;
      CHECK(std::ranges::any_of(life.errors, [&](const error& each) { return each == expected; }));
      CHECK(life.names(name));
    }
  }
}
