// The decisions of a libfabric link, with no I/O.
#include <cordma/lib/transport/ofi/packet_sorter.hpp>
#include <cordma/lib/transport/ofi/wake_up_schedule.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using detail::ofi::packet_sorter;
using detail::ofi::wake_up_schedule;

TEST_CASE("packets that complete in any order are delivered in their own") {
  std::string order = "0123";
  do {
    packet_sorter sorter;
    std::string delivered;
    for (const char& each : order) {
      CHECK(sorter.take(each - '0', std::as_bytes(std::span(&each, 1)),
                        [&](std::span<const std::byte> bytes) { delivered += text_of(bytes); }));
    }
    CHECK(delivered == "0123");
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("a packet that comes twice, or far too early, is refused") {
  packet_sorter sorter;
  const auto take = [&](std::uint64_t number) { return sorter.take(number, {}, [](auto) {}); };
  CHECK((take(0) && take(2)));
  CHECK_FALSE(take(0));
  CHECK_FALSE(take(2));
  CHECK_FALSE(take(2 + packet_sorter::farthest_ahead));
}

TEST_CASE("a busy sender wakes its peer once in a period, and last of all for its last packet") {
  wake_up_schedule sender;
  detail::time_point now(1h);
  int wake_ups = 0;
  for (int each = 0; each < 1500; ++each) wake_ups += sender.wakes_for_packet(now += 10us);
  CHECK(wake_ups == 2);
  CHECK_FALSE(sender.may_rest(now + 1h, 0));
  CHECK(sender.wakes_again(now += 10ms, false));
  CHECK_FALSE(sender.wakes_again(now += 10ms, false));
  CHECK(sender.wakes_again(now, true));
  CHECK(sender.may_rest(now, 0));
  CHECK(sender.wakes_for_packet(now + 1us));  // It follows a pause.
}

TEST_CASE("a receiver polls until it has what was announced, and for two periods") {
  wake_up_schedule receiver;
  const detail::time_point now(1h);
  receiver.record_wake_up(now, 5);
  CHECK_FALSE(receiver.may_rest(now + 1h, 4));
  CHECK_FALSE(receiver.may_rest(now + 19ms, 5));
  CHECK(receiver.may_rest(now + 20ms, 5));
}
