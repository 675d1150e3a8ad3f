#include <cstring>
#include <deque>
#include <random>

#include <cordma/lib/transport/shm/ring.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail::shm;

namespace {

struct ring {
  static constexpr std::size_t most = 600;
  std::vector<std::uint64_t> words =
      std::vector<std::uint64_t>((5 * record_size(most) + 7 * line) / 8);
  std::span<std::byte> cells = std::as_writable_bytes(std::span(words));
  word consumed = 0;
  ring_writer writer{cells, consumed};
  ring_reader reader{cells, consumed, most};
};

}  // namespace

TEST_CASE_FIXTURE(ring,
                  "the ring gives what was written, and never takes old payload for a record") {
  std::mt19937 random(3);
  std::deque<std::pair<std::size_t, std::uint32_t>> unread;
  for (std::uint32_t number = 0; number < 30'000; ++number) {
    const std::size_t size = random() % (number % 3 == 0 ? most + 1 : 130);
    const auto fill_in = [&](std::byte* out) { fill({out, size}, number); };
    const bool packs = size <= largest_packed && random() % 4 != 0;
    if (!packs || !writer.fits_batch(size)) writer.close_batch();
    if (packs && (writer.fits_batch(size) || writer.open_batch(size))) {
      writer.write_packed(size, {}, fill_in);
      unread.emplace_back(size, number);
      if (random() % 3 != 0) continue;
      writer.close_batch();
    } else if (writer.has_room(size)) {
      writer.write(size, {}, fill_in);
      unread.emplace_back(size, number);
    } else {
      REQUIRE_FALSE(unread.empty());
    }
    if (reader.is_in_batch()) {
      reader.take_packed([&](const ring_reader::record& next) {
        REQUIRE(holds_pattern({next.data, next.size}, unread.front().first, unread.front().second));
        unread.pop_front();
        return random() % 3 != 0;
      });
      REQUIRE(reader.is_in_batch());
    }
    for (; !unread.empty() && random() % 3 != 0; unread.pop_front()) {
      ring_reader::record next;
      if (random() % 2 == 0 || !reader.take_ahead(next)) {
        next = reader.front().value();
        reader.pop(next.size);
      }
      REQUIRE(holds_pattern({next.data, next.size}, unread.front().first, unread.front().second));
    }
    REQUIRE(reader.front().has_value() == !unread.empty());
    REQUIRE(unread.empty() == (reader.position() == writer.position()));
    reader.hand_back();
  }
}

TEST_CASE_FIXTURE(ring, "a batch is packed, and is seen only once it is closed") {
  REQUIRE(writer.has_room(64));
  REQUIRE(writer.open_batch(64));
  for (std::uint32_t i = 0; i < 8; ++i) writer.write_packed(64, i, [](std::byte*) {});
  CHECK_FALSE(reader.has_record());
  writer.close_batch();
  CHECK(writer.position() == (2 + 9) * line);
  for (std::uint32_t i = 0; i < 8; ++i) {
    const ring_reader::record next = reader.front().value();
    CHECK(next.data == &cells[2 * line + i * 72UL + header_size]);
    CHECK(*next.immediate == i);
    reader.pop(next.size);
  }
  CHECK_FALSE(reader.has_record());
}

TEST_CASE_FIXTURE(ring,
                  "old payload is no record either once the writer's count of laps starts over") {
  // Each line starts a record once, and then holds payload that looks like a header of either lap.
  std::uint64_t messages = 0;
  const auto pass = [&](std::size_t size) {
    if (!writer.has_room(size)) FAIL("no room in an empty ring");
    writer.write(size, {},
                 [&](std::byte* out) { std::memset(out, ++messages % 3 == 1 ? 1 : 0, size); });
    reader.pop(reader.front().value().size);
    if (reader.has_record()) FAIL("a record after message ", messages);
    reader.hand_back();
  };
  const auto laps = [&] { return writer.position() / cells.size(); };
  while (laps() < 3) pass(0);
  while (laps() < 65'535) pass(most);
  while (laps() < 65'545) pass(0);
  CHECK_FALSE(reader.is_corrupt());
}

TEST_CASE_FIXTURE(ring, "56 bytes and their flag take one line, and room goes back in batches") {
  for (int i = 0; i < 16; ++i) {
    CHECK(consumed == 0);
    writer.write(56, {}, [](std::byte*) {});
    CHECK(reader.front()->data == &cells[i * line + header_size]);
    reader.pop(56);
  }
  CHECK(consumed == 16 * line);
}

TEST_CASE("a record header and a ring have these sizes on the wire") {
  CHECK(record_header{true, 5, 0xaabbccdd}.pack() == 0xaabbccdd00000017);
  CHECK(ring_size(64, 1023) == 262208);
  CHECK(ring_size(8192, 0) == 131072);
  CHECK(ring_size(8192, 32) == 272512);
}
