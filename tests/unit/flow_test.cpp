#include <deque>
#include <random>

#include <cordma/lib/flow/send_window.hpp>
#include <cordma/lib/flow/staging_ring.hpp>
#include <cordma/lib/transport/verbs/request_id.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

TEST_CASE("staged parts never overlap or leave the area, and an empty ring takes its capacity") {
  constexpr std::size_t capacity = 4096;
  struct part {
    std::size_t start, end;
    std::uint64_t mark;
  };
  staging_ring ring(capacity);
  std::deque<part> held;
  std::mt19937 random(1);
  for (int step = 0; step < 20'000; ++step) {
    const std::size_t size = 1 + random() % (step % 50 == 0 ? capacity : 700);
    if (const auto start = ring.take(size)) {
      REQUIRE(*start + size <= capacity);
      for (const part& other : held) REQUIRE((*start >= other.end || *start + size <= other.start));
      held.push_back({*start, *start + size, ring.mark()});
    } else {
      REQUIRE_FALSE(held.empty());
    }
    while (!held.empty() && random() % 2 == 0) {
      ring.give_back(held.front().mark);
      held.pop_front();
    }
  }
}

TEST_CASE("a full send window stays shut until a quarter of it is free") {
  send_window window(16, 1 << 20);
  for (int i = 0; i < 16; ++i) {
    REQUIRE(window.has_room());
    window.add({});
  }
  window.complete_through(3);
  CHECK_FALSE(window.has_room());
  window.complete_through(4);
  CHECK(window.has_room());
}

TEST_CASE("a window of one works") {
  send_window window(1, 1 << 20);
  window.add({});
  CHECK_FALSE(window.has_room());
  window.complete_through(1);
  CHECK(window.has_room());
}

TEST_CASE("a run of requests that nobody awaits is signalled once in 32") {
  send_window window(128, 1 << 20);
  const send_window::request send{.bytes = 64, .staged = true, .needs_receive = true};
  for (int i = 0; i < 32; ++i) {
    CHECK_FALSE(window.must_signal_before(send, 0));
    window.add(send);
  }
  CHECK(window.must_signal_before(send, 0));
}

TEST_CASE("an awaited request is signalled before anything that could hold it up") {
  send_window window(128, 1 << 20);
  window.add({.bytes = 64});
  CHECK_FALSE(window.must_signal_before({.bytes = 64}, 1));
  CHECK(window.must_signal_before({.bytes = 64, .needs_receive = true}, 1));
  CHECK(window.must_signal_before({.bytes = 1 << 20}, 1));
}

TEST_CASE("staging memory is signalled free before it runs out") {
  send_window window(128, 32768);
  window.add({.bytes = 8192, .staged = true});
  CHECK_FALSE(window.must_signal_before({}, 0));
  window.add({.bytes = 8192, .staged = true});
  CHECK(window.must_signal_before({}, 0));
}

TEST_CASE("a window is clear only where it has room and nothing to signal") {
  send_window window(48, 32768);
  std::mt19937 random(2);
  std::uint64_t awaited = 0;
  int times_clear = 0;
  for (int step = 0; step < 20'000; ++step) {
    const bool is_send = random() % 4 == 0;
    const send_window::request next{random() % 40'000, random() % 8 == 0, is_send};
    if (is_send ? window.is_clear_for_send(awaited) : window.is_clear_for_write(next.bytes)) {
      REQUIRE(window.has_room());
      REQUIRE_FALSE(window.must_signal_before(next, awaited));
      ++times_clear;
    }
    if (!window.has_room()) {
      window.complete_through(window.completed() + 1 + random() % 8);
      continue;
    }
    if (window.must_signal_before(next, awaited)) window.signal_last();
    window.add(next);
    REQUIRE(window.added() - window.completed() <= 48);
    if (random() % 8 == 0) awaited = window.added();
  }
  CHECK(times_clear > 5000);
}

TEST_CASE("an id from before its slot was reused finds nothing") {
  slot_table<int> table;
  const auto old_id = table.insert(1);
  table.erase(old_id);
  const auto new_id = table.insert(2);
  CHECK(table.index_of(old_id) == table.index_of(new_id));
  CHECK(table.find(old_id) == nullptr);
  const auto back = request_id::unpack(request_id{new_id, true, 77}.pack());
  CHECK(*table.find(back.owner) == 2);
  CHECK(back.is_receive);
  CHECK(back.number == 77);
}

TEST_CASE("after a burst, the lowest slots are used again first") {
  slot_table<int> table;
  std::vector<slot_table<int>::id> burst(10'000);
  for (auto& each : burst) each = table.insert(0);
  for (const auto each : burst) table.erase(each);
  for (const std::uint32_t index : {0, 1, 2}) CHECK(table.index_of(table.insert(0)) == index);
}
