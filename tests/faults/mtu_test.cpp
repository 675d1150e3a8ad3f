// Interfaces whose MTUs differ.
#include "tests/faults/guest_bed.hpp"
#include "tests/rdma_support/uring_case.hpp"

using namespace test;

namespace {

change small_mtu_on(const std::string& interface) {
  return {"ip link set " + interface + " mtu 1500", "ip link set " + interface + " mtu 9000"};
}

task<> expect_long_messages_pass(ends both) {
  co_await send_patterns(both.client, 1, 8000);
  co_await expect_patterns(both.server, 1, 8000);
  co_await send_patterns(both.server, 1, 8000);
  co_await expect_patterns(both.client, 1, 8000);
}

}  // namespace

URING_CASE("long messages pass both ways, whichever end has the smaller MTU", guest_bed& t) {
  for (const char* interface : {"v0", "v1"}) {
    CAPTURE(interface);
    const change unequal = small_mtu_on(interface);
    co_await expect_long_messages_pass(co_await t.connect());
    co_await expect_long_messages_pass(co_await t.connect({.shared_receive_memory = 1 << 20}));
  }
}

URING_CASE("a request with too large an MTU names it, and its client comes again", guest_bed& t) {
  const change unequal = small_mtu_on("v1");
  listener listening = t.listen();
  started dialing(t.loop, t.dial(listening, {.private_data = bytes_of("again")}));
  connection_request first = must(co_await listening.next_request());
  CHECK(mentions(failure_of(co_await first.accept()), "MTU is only 1024"));
  ends both;
  both.server = must(co_await listening.accept());
  both.client = must(co_await dialing.outcome());
  CHECK(text_of(both.server.peer_private_data()).starts_with("again"));
  co_await expect_long_messages_pass(std::move(both));
}
