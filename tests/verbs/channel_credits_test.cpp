#include <filesystem>
#include <fstream>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/channels.hpp"

using namespace test;

namespace {

// Over all devices: Soft-RoCE's counters, and mlx5's.
std::uint64_t receiver_not_ready_count() {
  std::uint64_t total = 0;
  std::size_t found = 0;
  for (const auto& device : std::filesystem::directory_iterator("/sys/class/infiniband")) {
    for (const char* name : {"rcvd_rnr_err", "send_rnr_err", "out_of_buffer"}) {
      std::uint64_t count = 0;
      if (std::ifstream(device.path() / "ports/1/hw_counters" / name) >> count) ++found;
      total += count;
    }
  }
  REQUIRE(found != 0);
  return total;
}

template <class Peer>
task<> read_slowly(reactor& loop, Peer& peer, std::size_t count, std::size_t size) {
  for (std::size_t number = 0; number < count; ++number) {
    if (number % 16 == 0) must(co_await loop.sleep_for(20ms));
    const message next = must(co_await peer.recv());
    REQUIRE(holds_pattern(next.bytes(), size, number));
  }
}

}  // namespace

URING_CASE("a flood into a slow reader finds it not ready on a connection, never on a channel",
           bed& t) {
  // The kernel answers from a copy of its counters that may be 10 ms old.
  const auto count = [&]() -> task<std::uint64_t> {
    must(co_await t.loop.sleep_for(30ms));
    co_return receiver_not_ready_count();
  };
  const std::uint64_t before = co_await count();
  for (const std::uint32_t depth : {4, 32}) {
    channel_ends both = co_await connect_channels(t, {.recv_depth = depth});
    for (const auto& [messages, size] : {std::pair{500, 64}, {20, 50'000}}) {
      co_await when_all(tasks(send_patterns(both.client, messages, size),
                              send_patterns(both.server, messages, size),
                              read_slowly(t.loop, both.server, messages, size),
                              read_slowly(t.loop, both.client, messages, size)));
    }
    must(co_await both.client.close());
  }
  const std::uint64_t after_channels = co_await count();
  CHECK(after_channels == before);

  ends plain = co_await t.connect({.recv_depth = 4});
  co_await when_all(
      tasks(send_patterns(plain.client, 64, 64), read_slowly(t.loop, plain.server, 64, 64)));
  const std::uint64_t after_connection = co_await count();
  CHECK(after_connection > after_channels);
}
