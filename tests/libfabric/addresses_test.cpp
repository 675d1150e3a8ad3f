#include <sched.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include <cordma/lib/transport/ofi/library.hpp>

#include "tests/libfabric/tcp_bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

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
  tcp_bed other(loop);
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
  const error plain = failure_of(co_await t.context.connect("127.0.0.1:1"));
  CHECK(plain == errc::refused);
  CHECK(mentions(plain, "TCP was not tried, as it needs a call of cordma::add_libfabric"));
  const context taken = std::move(t.context);
  CHECK(mentions(add_libfabric(t.context).error(), "add_libfabric: invalid argument"));
}

TASK_CASE("a provider that cannot serve is refused, with those that can", tcp_bed& t) {
  for (const auto& [provider, why] : {std::pair{"shm", "has no connected endpoints"},
                                      {"udp", "has no connected endpoints"},
                                      {"sockets", "has no wait descriptor"},
                                      {"nonesuch", "is missing here"},
                                      {"", "is missing here"},
                                      {"^udp", "is missing here"}}) {
    const std::string address = std::string("ofi+") + provider + "://127.0.0.1:1";
    CAPTURE(address);
    const error dialing = failure_of(co_await t.context.connect(address));
    for (const error& cause : {dialing, t.context.listen(address).error()}) {
      CHECK(cause == errc::unsupported);
      CHECK(mentions(cause, why));
      CHECK(mentions(cause, "these would work: "));
      CHECK(mentions(cause, "ofi+tcp://"));
    }
  }
}

REACTOR_CASE("each provider that is said to work makes a connection") {
  const auto loop = make(kind);
  tcp_bed t(*loop);
  const std::string advice = t.context.listen("ofi+nonesuch://127.0.0.1:0").error().message();
  const std::size_t list = advice.find("ofi+", advice.find("these would work: "));
  REQUIRE(list != std::string::npos);
  std::istringstream schemes(advice.substr(list));
  for (std::string scheme; std::getline(schemes >> std::ws, scheme, ',');) {
    CAPTURE(scheme);
    if (scheme == "ofi+verbs://") continue;  // It has no loopback, and a suite in the guest.
    // In a fork, which ends with no check for leaks: net of libfabric 1.17 leaks for each endpoint.
    CHECK(run_forked([kind, address = scheme + "127.0.0.1:0"] {
            const auto own_loop = make(kind);
            tcp_bed own(*own_loop);
            own.listens_on = address.c_str();
            const ends both = own_loop->run(own.connect());
            expect_in(address, std::string(both.client.transport()) + "://");
          }) == 0);
  }
}

TASK_CASE("a plain listener serves ofi+tcp too, and a plain client takes the best way",
          tcp_bed& t) {
  must(add_libfabric(t.context));  // A second call changes nothing.
  listener plain = must(t.context.listen("127.0.0.1:0"));
  listener only_tcp = t.listen();
  const std::string bare = only_tcp.address().substr(std::string_view("ofi+tcp://").size());
  struct way {
    listener& listening;
    std::string address;
    std::string_view transport;
  };
  const std::array<way, 3> ways{{{plain, plain.address(), "shm"},
                                 {plain, " OFI+TCP://" + plain.address(), "ofi+tcp"},
                                 {only_tcp, bare, "ofi+tcp"}}};
  for (const way& each : ways) {
    auto [client, server] =
        co_await when_all(t.context.connect(each.address), each.listening.accept());
    CHECK(must(std::move(client)).transport() == each.transport);
    CHECK(must(std::move(server)).transport() == each.transport);
  }
  const error strict = failure_of(co_await t.context.connect("rdma://" + bare));
  CHECK(strict == errc::no_device);
  only_tcp.close();
  const error all = failure_of(co_await t.context.connect(bare));
  CHECK(all == errc::refused);
  CHECK(all.message().find("not tried") == std::string::npos);
  for (const char* scheme : {"shm://", "rdma://", "ofi+tcp://"})
    CHECK(mentions(all, scheme + bare));
}

TASK_CASE("a listener on shared memory that is slow to accept is not passed over", tcp_bed& t) {
  const listener plain = must(t.context.listen("127.0.0.1:0"));
  const error cause = failure_of(co_await t.dial(plain, {.connect_timeout = 100ms}));
  CHECK(cause == errc::timed_out);
  CHECK(cause.message().find("ofi+tcp") == std::string::npos);
}

TASK_CASE("errors name the call, libfabric's text and code, and the provider's", tcp_bed& t) {
  listener listening = t.listen();
  CHECK(mentions(t.context.listen(listening.address()).error(),
                 "fi_passive_ep: Address already in use (libfabric code 98)"));
  CHECK(mentions(failure_of(co_await t.dial(listening, {.source_address = "::1"})),
                 "must both be IPv4"));
  listening.close();
  CHECK(mentions(failure_of(co_await t.dial(listening)),
                 "fi_connect: Connection refused (libfabric code 111); the provider says "));
  const detail::ofi::queue_error silent{0, 0, "Success"};
  CHECK(mentions(detail::ofi::failed("fi_connect", -FI_ECONNREFUSED, &silent),
                 "the provider says no more (its code 0)"));
  const detail::ofi::queue_error status{0, 12, "retries exceeded"};
  const error cause = detail::ofi::failed("fi_recv", -FI_ETRUNC, &status);
  CHECK(cause == errc::protocol_error);
  CHECK(mentions(cause,
                 "fi_recv: Truncation error (libfabric code 265); the provider says \"retries "
                 "exceeded\" (its code 12)"));
}
