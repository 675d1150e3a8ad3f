#include <cordma/libfabric.hpp>

#include "tests/faults/guest_bed.hpp"
#include "tests/rdma_support/command.hpp"
#include "tests/rdma_support/fault_clock.hpp"
#include "tests/rdma_support/uring_case.hpp"

using namespace test;

namespace {

// Through the address that the listener prints.
task<ends> connect_on(bed& t, std::string host, const char* source) {
  listener listening = must(t.context.listen("rdma://" + host + ":0"));
  CHECK(listening.address().starts_with("rdma://" + host + ":"));
  const connection_options options{.keepalive = 0ms, .source_address = source};
  started accepting(t.loop, listening.accept());
  ends both;
  both.client = must(co_await t.context.connect(listening.address(), options));
  both.server = must(co_await accepting.outcome());
  CHECK(both.client.peer_address() == listening.address());
  CHECK(both.server.info().device == "rxe1");
  co_await expect_healthy(both);
  co_return both;
}

}  // namespace

INTERFACE_CASE("removing the first of two addresses leaves the second working", guest_bed& t) {
  const std::string promotion = "/proc/sys/net/ipv4/conf/v1/promote_secondaries";
  const change promoting("echo 1 >" + promotion, "echo 0 >" + promotion);
  command("ip addr add 192.0.2.3/24 dev v1").output();
  co_await until(t.loop, [] { return server_device_has("192.0.2.3"); });
  ends first = co_await connect_on(t, "192.0.2.2", "192.0.2.1");
  ends second = co_await connect_on(t, "192.0.2.3", "192.0.2.1");

  command("ip addr del 192.0.2.2/24 dev v1").output();
  co_await until(t.loop, [] { return !server_device_has("192.0.2.2"); });
  co_await expect_healthy(second);
  co_await connect_on(t, "192.0.2.3", "192.0.2.1");
  CHECK(t.context.listen("rdma://192.0.2.2:0").error() == errc::unreachable);

  const fault_clock since("the server's address was removed", 15s);
  co_await send_patterns(first.server, 1, 100);
  const error cause = failure_of(co_await first.server.flush());
  since.expect(cause, errc::device_error);
  CHECK(mentions(cause, "has lost its address"));
  co_await expect_healthy(second);
}

INTERFACE_CASE("an interface with only a unique local IPv6 address works", guest_bed& t) {
  command("ip addr flush dev v1; ip addr add fd01::2/64 dev v1 nodad").output();
  co_await until(t.loop, [] { return server_device_has("fd01::2"); });
  const ends both = co_await connect_on(t, "[fd01::2]", "");
  CHECK(both.server.peer_address().starts_with("rdma://[fd01::2]:"));
}

INTERFACE_CASE("an interface with only a link-local address works, given the scope", guest_bed& t) {
  command("ip addr flush dev v1; ip addr add fe80::2/64 dev v1 nodad").output();
  co_await until(t.loop, [] { return server_device_has("fe80::2"); });
  const ends both = co_await connect_on(t, "[fe80::2%v1]", "");
  CHECK(both.server.peer_address().starts_with("rdma://[fe80::2%v1]:"));
  const error cause = failure_of(co_await t.context.connect("rdma://[fe80::2]:7471"));
  CHECK(cause == errc::invalid_argument);
  CHECK(mentions(cause, "needs a scope"));
}

URING_CASE("a route that forbids the traffic is named as the cause", guest_bed& t) {
  must(add_libfabric(t.context));
  const auto routes = [](const std::string& action) {
    return "printf 'route " + action +
           " %s\\n' 'blackhole 203.0.113.1' 'prohibit 203.0.113.2' 'blackhole fd02::1' | ip -batch "
           "-";
  };
  const change forbidden(routes("add"), routes("del"));
  for (const char* scheme : {"rdma://", "tcp://", "ofi+tcp://", ""}) {
    for (const auto& [host, words] : {std::pair{"203.0.113.1", "blackhole route to 203.0.113.1"},
                                      {"203.0.113.2", "prohibit route to 203.0.113.2"},
                                      {"[fd02::1]", "blackhole route to fd02::1"}}) {
      const std::string address = std::string(scheme) + host + ":7471";
      const error cause = failure_of(co_await t.context.connect(address));
      CAPTURE(cause.message());
      CHECK(cause == errc::unreachable);
      CHECK(mentions(cause, words));
    }
  }
}
