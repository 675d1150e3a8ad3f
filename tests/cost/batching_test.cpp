// Posts and completion entries, as the device counts them.
#include "tests/stand_in/stand_in.hpp"
#include "tests/support/bed.hpp"
#include "tests/support/counting.hpp"

using namespace test;

namespace {

constexpr std::size_t count = 4096;
constexpr std::size_t size = 64;

task<ends> connect_on_stand_in(bed& t) {
  listener listening =
      must(t.context.listen(std::string("rdma://") + stand_in::ipv4_address + ":0"));
  auto [client, server] =
      co_await when_all(t.context.connect(listening.address()), listening.accept());
  co_return ends{must(std::move(client)), must(std::move(server))};
}

stand_in::counts counts_of(const connection& peer) {
  return stand_in::counts_of(*peer.native_handle().queue_pair);
}

void expect_one_per_16(const connection& peer) {
  const std::uint64_t posts = counts_of(peer).send_posts;
  const std::uint64_t entries = counts_of(peer).completion_entries;
  MESSAGE(posts, " posts and ", entries, " completion entries for ", count, " operations");
  CHECK(posts <= count / 16);
  CHECK(entries <= count / 16);
}

}  // namespace

TASK_CASE("a stream of small sends costs at most one post and entry per 16", bed& t) {
  ends both = co_await connect_on_stand_in(t);
  co_await when_all(
      tasks(send_patterns(both.client, count, size), expect_patterns(both.server, count, size)));
  must(co_await both.client.flush());
  expect_one_per_16(both.client);
}

TASK_CASE("a batch of writes costs at most one post and entry per 16", bed& t) {
  ends both = co_await connect_on_stand_in(t);
  const shared_memory far = co_await t.share(both.server, count * size, rights::write);
  const buffer near = t.allocate_pattern(count * size, 1);
  std::vector<transfer> batch;
  for (std::size_t at = 0; at < count * size; at += size) {
    batch.push_back({near.subslice(at, size), far.region.subregion(at, size)});
  }
  must(co_await both.client.write(batch));
  CHECK(holds_pattern(far.memory.bytes(), count * size, 1));
  expect_one_per_16(both.client);
}

TEST_CASE("a lone send is posted in the turn in which it was made") {
  uring_reactor loop;
  bed t(loop);
  ends both = loop.run(connect_on_stand_in(t));
  for (std::uint64_t sent = 0; sent < 3; ++sent) {
    loop.spawn(send_patterns(both.client, 1, size));
    REQUIRE(counts_of(both.client).send_posts == sent);
    turn_counter counter(loop);
    loop.poll();
    REQUIRE(counter.turns == 1);
    REQUIRE(counts_of(both.client).send_posts == sent + 1);
    loop.run(expect_patterns(both.server, 1, size));
  }
}
