// What TCP costs, as counts.
#include <malloc.h>

#include <cordma/lib/memory/buffer_cache.hpp>

#include "tests/support/counting.hpp"
#include "tests/tcp/tcp_bed.hpp"

using namespace test;

TASK_CASE("the sends of one turn leave in one system call", tcp_bed& t) {
  ends both = co_await t.connect();
  for (const std::size_t size : {64, 8192}) {
    const auto bytes = pattern(size, 0);
    must(co_await t.loop.schedule());
    const std::uint64_t before = both.client.stats().posts;
    for (int each = 0; each < 16; ++each) must(co_await both.client.send(bytes));
    must(co_await both.client.flush());
    CHECK(both.client.stats().posts == before + 1);
    for (int each = 0; each < 16; ++each) must(co_await both.server.recv());
  }
}

// A sanitizer has a heap of its own, which mallinfo2 does not see.
#ifndef CORDMA_SANITIZED
TASK_CASE("a connection that was busy holds at most 16 KiB once it is idle", tcp_bed& t) {
  constexpr std::size_t count = 200;
  std::vector<ends> all;
  all.reserve(count + 1);
  std::size_t before = 0;
  while (all.size() != count + 1) {
    ends& both = all.emplace_back(co_await t.connect());
    co_await when_all(
        tasks(send_patterns(both.client, 40, 8192), expect_patterns(both.server, 40, 8192)));
    must(co_await both.client.flush());
    if (all.size() == 1) before = mallinfo2().uordblks;
  }
  const std::size_t each = (mallinfo2().uordblks - before) / (2 * count);
  MESSAGE(each, " bytes for each end");
  CHECK(each > 0);
  CHECK(each <= 16384);
}

TEST_CASE("the cache of buffers is bounded, and a past burst does not push out another size") {
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::size_t before = heap();
  detail::buffer_cache cache;
  std::vector<detail::buffer_cache::buffer> burst;
  while (burst.size() != 400) burst.push_back(cache.take(200'000));
  burst.clear();
  CHECK(heap() - before < 70 << 20);
  cache.take(1 << 20).reset();
  const std::size_t settled = heap();
  const auto again = cache.take(1 << 20);
  CHECK(heap() == settled);
}
#endif

TASK_CASE("idle connections wake no reactor, not even for keepalive", reactor& loop) {
  tcp_bed t(loop, {.spin = 0us});
  ends both = co_await t.connect({.keepalive = 1ms});
  co_await expect_healthy(both);
  const started reading(loop, both.server.recv());
  must(co_await loop.sleep_for(300ms));
  const turn_counter counter(loop);
  must(co_await loop.sleep_for(1500ms));
  CHECK(counter.turns <= 2);
  CHECK_FALSE(reading.done());
}
