// Sends that end an exposure of the peer's.
#include "tests/support/bed.hpp"

using namespace test;

TASK_CASE("a send ends the exposure that it invalidates, and no other, or is unsupported", bed& t) {
  const buffer near = t.allocate_pattern(2000, 1);
  for (const bool is_copied : {true, false}) {
    ends both = co_await t.connect();
    shared_memory ended = co_await t.share(both.server, 2000, rights::write);
    const shared_memory kept = co_await t.share(both.server, 2000, rights::write);
    must(co_await both.client.write(near.bytes().first(1000), ended.region));
    send_op sending = is_copied ? both.client.send(near.bytes().first(5)) : both.client.send(near);
    const result<> sent = co_await std::move(sending).with_invalidate(ended.region).timeout(1h);
    if (!both.client.info().has_invalidation) {
      CHECK(sent.error() == errc::unsupported);
      co_return co_await expect_healthy(both);
    }
    must(sent);
    const message notice = must(co_await both.server.recv());
    CHECK(holds_pattern(notice.bytes(), is_copied ? 5 : 2000, 1));
    CHECK(notice.invalidated() == ended.region.key);
    CHECK_FALSE(notice.immediate());
    CHECK(holds_pattern(ended.memory.bytes().first(1000), 1000, 1));

    must(co_await both.client.write(near, kept.region).with_immediate(9));
    CHECK_FALSE(must(co_await both.server.recv()).invalidated());
    CHECK(failure_of(co_await both.client.write(near, ended.region)) == errc::access_denied);
    CHECK(is_zero(ended.memory.bytes().last(1000)));
    must(co_await ended.right.revoke());
  }
}

TASK_CASE("an earlier key stays dead when the same slice is exposed again", bed& t) {
  const buffer far = t.allocate(64);
  const buffer near = t.allocate_pattern(64, 1);
  ends both = co_await t.connect();
  remote_region earlier;
  exposure right;
  for (int round = 0; round < 6; ++round) {
    earlier = right.region();
    if (round % 2 == 1 && both.client.info().has_invalidation) {
      must(co_await both.client.send(bytes_of("done")).with_invalidate(earlier));
      CHECK(must(co_await both.server.recv(far)).size == 4);
    }
    if (round != 0) must(co_await right.revoke());
    right = must(co_await both.server.expose(far, rights::write));
    must(co_await both.client.write(near, right.region()));
  }
  CHECK(failure_of(co_await both.client.write(near, earlier)) ==
        as_reported(both.client, errc::access_denied));
}

TASK_CASE("a buffer that is destroyed while its exposure is being revoked harms nothing", bed& t) {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  const auto revoke = [&]() -> task<> { must(co_await far.right.revoke()); };
  const auto destroy = [&]() -> task<> { co_return void(far.memory = {}); };
  co_await when_all(tasks(revoke(), destroy()));
  co_await expect_healthy(both);
}

TASK_CASE("a bad invalidation fails alone, and that of an empty exposure is a plain send", bed& t) {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 8, rights::write);
  const auto word = bytes_of("word");
  const errc bad = errc::invalid_argument;
  CHECK(failure_of(co_await both.client.write(word, far.region).with_invalidate(far.region)) ==
        bad);
  for (const std::uint64_t key : {std::uint64_t{0}, far.region.key | std::uint64_t{1} << 32}) {
    CHECK(failure_of(co_await both.client.send(word).with_invalidate({0, 8, key})) == bad);
  }
  const shared_memory empty = co_await t.share(both.server, 0, rights::write);
  must(co_await both.client.send(word).with_invalidate(empty.region));
  CHECK_FALSE(must(co_await both.server.recv()).invalidated());
  CHECK(is_zero(far.memory.bytes()));
}
