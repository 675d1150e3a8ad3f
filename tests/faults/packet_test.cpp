// What a packet port needs a second NUMA node for.
#include <numaif.h>

#include <cordma/packet_port.hpp>

#include "tests/faults/guest_bed.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/pages.hpp"

using namespace test;

URING_CASE("a packet ring is on the node that was asked for", guest_bed& t) {
  const std::array<std::byte, 60> frame{};  // to the loopback's own address
  for (const int node : {1, 0}) {
    packet_port port =
        must(packet_port::open(t.loop, "lo", {}, {.ring_frames = 8, .numa_node = node}));
    int policy = -1;
    REQUIRE(get_mempolicy(&policy, nullptr, 0, nullptr, 0) == 0);
    CHECK(policy == MPOL_DEFAULT);
    must(co_await port.send(frame));
    const frame_batch batch = must(co_await port.recv());
    CHECK(node_of(batch[0].bytes.data()) == node);
  }
}
