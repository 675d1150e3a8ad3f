#include <unistd.h>

#include "tests/faults/guest_bed.hpp"
#include "tests/faults/lossy_traffic.hpp"
#include "tests/rdma_support/uring_case.hpp"

using namespace test;

URING_CASE("a link that drops, delays and reorders packets loses nothing", guest_bed& t) {
  alarm(180);
  const change lossy = impair_link("loss 1% delay 2ms reorder 5%");
  // The losses are random, so it goes on until each direction has had some.
  do {
    co_await use_lossy_connections(t);
  } while (dropped_packets("v0") < 3 || dropped_packets("v1") < 3);
}
