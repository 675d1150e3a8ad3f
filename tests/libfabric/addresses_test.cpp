#include <sched.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <sstream>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/transport/ofi/library.hpp>
#include <cordma/lib/transport/ofi/rdm_endpoint.hpp>
#include <cordma/libfabric.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/sleep_check.hpp"

using namespace test;

namespace {

struct fabric_bed : bed {
  explicit fabric_bed(reactor& given, context_options options = {}) : bed(given, options) {
    must(add_libfabric(context));
    listens_on = "ofi+tcp://127.0.0.1:0";
  }
};

task<std::string> transport_between(context& client, std::string address, listener& listening) {
  auto [dialed, accepted] = co_await when_all(client.connect(address), listening.accept());
  ends both{must(std::move(dialed)), must(std::move(accepted))};
  co_await expect_healthy(both);
  co_return std::string(both.server.transport());
}

bool is_libfabric_loaded() {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find("libfabric.so") != std::string::npos;
}

void on_signal(int) {}

const role late_loader("late_loader", [](const std::string&) {
  uring_reactor loop;
  bed t(loop);
  t.listens_on = "127.0.0.1:0";
  const ends both = loop.run(t.connect());
  if (is_libfabric_loaded()) throw std::runtime_error("it was loaded unasked");
  const std::array signals{SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
  const auto handler_for = [](int number) {
    return number == SIGTERM ? SIG_IGN : number == SIGILL ? SIG_DFL : on_signal;
  };
  for (const int each : signals) std::signal(each, handler_for(each));
  cpu_set_t before, after;
  sched_getaffinity(0, sizeof before, &before);
  fabric_bed other(loop);
  other.listens_on = "ofi+shm://127.0.0.1:0";  // That provider sets handlers too.
  const ends more = loop.run(other.connect());
  sched_getaffinity(0, sizeof after, &after);
  if (!is_libfabric_loaded() || !CPU_EQUAL(&before, &after)) throw std::runtime_error("bad load");
  for (const int each : signals) {
    if (std::signal(each, SIG_DFL) != handler_for(each))
      throw std::runtime_error("a handler changed");
  }
});

}  // namespace

TEST_CASE("libfabric is loaded only by add_libfabric, which leaves the program's handlers") {
  CHECK(child(late_loader, "").wait() == 0);
}

TASK_CASE("without add_libfabric its addresses say what is missing", bed& t) {
  const error cause = failure_of(co_await t.context.connect("ofi+tcp://127.0.0.1:1"));
  CHECK(cause == errc::invalid_argument);
  CHECK(mentions(cause, "needs a call of cordma::add_libfabric"));
  const context taken = std::move(t.context);
  CHECK(mentions(add_libfabric(t.context).error(), "add_libfabric: invalid argument"));
}

TASK_CASE("a provider that cannot serve is refused, with those that can", fabric_bed& t) {
  for (const char* provider : {"efa", "nonesuch", "", "^udp"}) {
    const std::string address = std::string("ofi+") + provider + "://127.0.0.1:1";
    CAPTURE(address);
    const error dialing = failure_of(co_await t.context.connect(address));
    for (const error& cause : {dialing, t.context.listen(address).error()}) {
      CHECK(cause == errc::unsupported);
      CHECK(mentions(cause, "is missing here"));
      CHECK(mentions(cause, "these would work: "));
      CHECK(mentions(cause, "ofi+tcp://"));
    }
  }
}

TASK_CASE("a plain listener serves ofi+tcp too, and an ofi+tcp listener a plain client",
          fabric_bed& t) {
  must(add_libfabric(t.context));  // A second call changes nothing.
  listener plain = must(t.context.listen("127.0.0.1:0"));
  listener named = t.listen();
  const std::string bare = named.address().substr(std::string_view("ofi+tcp://").size());
  const std::tuple<listener*, std::string, std::string> ways[] = {
      {&plain, plain.address(), "shm"},
      {&plain, " OFI+TCP://" + plain.address(), "ofi+tcp"},
      {&named, bare, "tcp"}};
  for (const auto& [listening, address, wanted] : ways) {
    const std::string used = co_await transport_between(t.context, address, *listening);
    CHECK(used == wanted);
  }
  const std::string to_named = "ofi+udp://" + bare, to_plain = "ofi+udp://" + plain.address();
  CHECK(mentions(failure_of(co_await t.context.connect(to_named)), "is for ofi+tcp://"));
  CHECK(mentions(failure_of(co_await t.context.connect(to_plain)), "does not serve ofi+udp://"));
}

// udp stands in for efa, which a plain address takes by default.
TASK_CASE("a plain address takes the fabric where both have it, and otherwise TCP", reactor& loop) {
  fabric_bed client(loop, {.transports = "ofi+udp,tcp"});
  for (const auto& [allowed, wanted] :
       {std::pair{"ofi+udp,tcp", "ofi+udp"}, {"ofi+udp", "ofi+udp"}, {"tcp", "tcp"}}) {
    fabric_bed server(loop, {.transports = allowed});
    listener listening = must(server.context.listen("127.0.0.1:0"));
    const std::string used =
        co_await transport_between(client.context, listening.address(), listening);
    CHECK(used == wanted);
  }
}

TASK_CASE("more connections at once than one endpoint takes all work", fabric_bed& t) {
  t.listens_on = "ofi+shm://127.0.0.1:0";
  listener listening = t.listen();
  std::deque<started<connection>> dialing;
  while (dialing.size() != 150)
    dialing.emplace_back(t.loop, t.dial(listening, {.connect_timeout = 50s}));
  std::vector<connection> servers;
  while (servers.size() != dialing.size()) {
    co_await send_patterns(servers.emplace_back(must(co_await listening.accept())), 1, 100);
  }
  for (started<connection>& each : dialing) {
    connection client = must(co_await each.outcome());
    co_await expect_patterns(client, 1, 100);
  }
}

TASK_CASE("errors name the call, libfabric's text and code, and the provider's", fabric_bed& t) {
  CHECK(mentions(t.context.listen("ofi+udp://192.0.2.77:0").error(), "192.0.2.77"));
  const detail::ofi::queue_error silent{0, 0, "Success"};
  CHECK(mentions(detail::ofi::failed("fi_send", -FI_ECONNREFUSED, &silent),
                 "the provider says no more (its code 0)"));
  const detail::ofi::queue_error status{0, 12, "retries exceeded"};
  const error cause = detail::ofi::failed("fi_recv", -FI_ETRUNC, &status);
  CHECK(cause == errc::protocol_error);
  CHECK(mentions(cause,
                 "fi_recv: Truncation error (libfabric code 265); the provider says \"retries "
                 "exceeded\" (its code 12)"));
  co_return;
}

// The kernel may give a later endpoint that peer's port.
TASK_CASE("on udp, an endpoint takes nobody new once a peer has left", fabric_bed& t) {
  using namespace detail::ofi;
  struct silent_user final : rdm_endpoint::user {
    void on_packet(std::span<const std::byte>) override {}
    void on_sent() override {}
    void on_failure(const error&) override {}
    bool on_tick(detail::time_point) override { return false; }
    void send_held_packet() override {}
  };
  const auto host = must(detail::socket_address::from_numeric("127.0.0.1", 0));
  for (const std::string_view scheme : {"ofi+udp", "ofi+tcp"}) {
    const deliberate_block opening;
    const auto endpoint = must(rdm_endpoint::open(
        *must(find_route(scheme, host)), detail::reactor_access::scheduler_of(t.loop)->timers()));
    std::array<silent_user, 2> users;
    const std::array ids{endpoint->join(users[0]), endpoint->join(users[1])};
    for (silent_user& each : users) must(endpoint->add_peer(each, endpoint->name(), host));
    endpoint->leave(ids[0], 0);
    CHECK(endpoint->takes_users());
    endpoint->leave(ids[1], 0);
    CHECK(endpoint->takes_users() == (scheme == "ofi+tcp"));
  }
  co_return;
}
