// The decisions behind a shared receive queue.
#include <cordma/lib/flow/backlog_gauge.hpp>
#include <cordma/lib/flow/buffer_ledger.hpp>

#include "tests/support/harness.hpp"

using cordma::detail::backlog_gauge;
using cordma::detail::buffer_ledger;

namespace {

std::vector<std::uint32_t> post_all(buffer_ledger& ledger) {
  std::vector<std::uint32_t> posted;
  while (const auto index = ledger.take_idle(0)) posted.push_back(*index);
  return posted;
}

void use(buffer_ledger& ledger, std::uint32_t index) {
  ledger.complete(index);
  ledger.give_back(index);
}

}  // namespace

TEST_CASE("a lost buffer is used again only after its timeout, and its group's renewal") {
  buffer_ledger ledger(24);  // in groups of 3
  REQUIRE(post_all(ledger).size() == 24);
  CHECK(ledger.doubt([](std::uint32_t index) { return index == 4 || index == 9; }));
  for (int tick = 1; tick < buffer_ledger::ticks_until_lost; ++tick) REQUIRE(ledger.tick());
  use(ledger, 9);
  CHECK_FALSE(ledger.tick());

  use(ledger, 3);
  CHECK(post_all(ledger) == std::vector{9U});
  CHECK_FALSE(ledger.group_to_renew());
  ledger.complete(5);
  REQUIRE(ledger.group_to_renew() == 1);
  ledger.record_renewal();
  CHECK(post_all(ledger) == std::vector{4U, 3U});
  CHECK(ledger.generation(4) == 1);
  CHECK(ledger.generation(3) + ledger.generation(9) == 0);
  CHECK_FALSE(ledger.group_to_renew());
}

TEST_CASE("a peer that keeps to recv_depth is neither held back nor ended") {
  backlog_gauge gauge(1 << 20, 100, 4);
  gauge.record_arrival(1);
  gauge.record_read(1);
  for (int sent = 0; sent < 100; ++sent) gauge.record_arrival(1 << 20);
  CHECK(gauge.withheld() == 0);
  CHECK(gauge.unread() <= gauge.limit(0));
}

TEST_CASE("only a fast reader withholds buffers") {
  backlog_gauge gauge(8192, 32, 64);
  for (int sent = 0; sent < 1000; ++sent) gauge.record_arrival(8192);
  CHECK(gauge.withheld() == 0);
  const auto read_and_receive = [&](std::size_t reads) {
    for (; reads != 0; --reads) gauge.record_read(8192);
    for (int sent = 0; sent < 20; ++sent) gauge.record_arrival(8192);
  };
  read_and_receive(backlog_gauge::fast_reads_per_tick);
  gauge.tick();
  CHECK(gauge.withheld() == 20);
  read_and_receive(backlog_gauge::fast_reads_per_tick - 1);
  CHECK(gauge.withheld() == 31);
  gauge.tick();
  read_and_receive(backlog_gauge::fast_reads_per_tick - 1);
  CHECK(gauge.withheld() == 0);
  read_and_receive(1);
  CHECK(gauge.withheld() == 20);
}

TEST_CASE("empty messages count towards a backlog's limit") {
  backlog_gauge gauge(64, 1, 4);
  for (std::size_t sent = 0; sent <= gauge.limit(0) / 128; ++sent) gauge.record_arrival(0);
  CHECK(gauge.unread() > gauge.limit(0));
}
