#include <cstring>
#include <deque>

#include "tests/support/bed.hpp"

using namespace test;

namespace {

constexpr rights read_write = rights::read | rights::write;

// A forbidden access ends the connection on both sides.
task<> expect_denied(ends& both, error cause) {
  const errc denied = as_reported(both.client, errc::access_denied);
  CHECK(cause == denied);
  CHECK(failure_of(co_await both.client.send(bytes_of("x"))) == denied);
  CHECK(failure_of(co_await both.server.recv()).code());
}

}  // namespace

TASK_CASE("writes and reads of each size move exactly their bytes", bed& t) {
  ends both = co_await t.connect();
  for (const std::size_t size : {0UL, 1UL, 64UL, 4097UL, 70'000UL, (1UL << 20) + 1}) {
    CAPTURE(size);
    const shared_memory far = co_await t.share(both.server, size + 6, read_write);
    const buffer near = t.allocate_pattern(size, size);
    must(co_await both.client.write(near, far.region.subregion(3, size + 3)));
    CHECK(holds_pattern(far.memory.bytes().subspan(3, size), size, size));
    CHECK(is_zero(far.memory.bytes().first(3)));
    CHECK(is_zero(far.memory.bytes().last(3)));
    const buffer back = t.allocate(size);
    must(co_await both.client.read(back, far.region.subregion(3, size)));
    CHECK(holds_pattern(back.bytes(), size, size));
  }
  CHECK(both.client.stats().bytes_written == 1'122'739);
  CHECK(both.client.stats().bytes_read == 1'122'739);
}

TASK_CASE("a copied write of any size is there when its immediate is", bed& t) {
  ends both = co_await t.connect();
  for (const std::size_t size : {0UL, 5UL, 1UL << 20}) {
    const shared_memory far = co_await t.share(both.server, size, rights::write);
    auto bytes = pattern(size, 9);
    co_await write_and_notify(both.client, both.client.write(bytes, far.region), size);
    fill(bytes, 10);
    co_await expect_notice(both.server, size);
    CHECK(holds_pattern(far.memory.bytes(), size, 9));
  }
  CHECK(failure_of(co_await both.server.recv().timeout(20ms)) == errc::timed_out);
}

TASK_CASE("a batch far longer than the queue resumes once, with one immediate", bed& t) {
  constexpr std::size_t count = 1000;
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, count * 16, read_write);
  const buffer near = t.allocate_pattern(count * 16, 3);
  std::vector<transfer> batch;
  for (std::size_t i = 0; i < count; ++i) {
    batch.push_back({near.subslice(i * 16, 16), far.region.subregion(i * 16, 16)});
  }
  co_await write_and_notify(both.client, both.client.write(batch), 7);
  co_await expect_notice(both.server, 7);
  CHECK(holds_pattern(far.memory.bytes(), count * 16, 3));
  fill(far.memory.bytes(), 4);
  must(co_await both.client.read(batch));
  CHECK(holds_pattern(near.bytes(), count * 16, 4));

  batch.clear();
  must(co_await both.client.read(batch));
  co_await write_and_notify(both.client, both.client.write(batch), 8);
  co_await expect_notice(both.server, 8);
}

TASK_CASE("the caller's own memory works on both sides once registered", bed& t) {
  ends both = co_await t.connect();
  auto source = pattern(300'000, 1);
  std::vector<std::byte> target(300'000);
  const buffer from = must(t.context.register_memory(source));
  const buffer to = must(t.context.register_memory(target));
  const exposure right =
      must(co_await both.server.expose(to, with_atomics_if_any(both.server, read_write)));
  must(co_await both.client.write(from, right.region()));
  CHECK(target == source);
  fill(target, 2);
  must(co_await both.client.read(from, right.region()));
  CHECK(holds_pattern(source, source.size(), 2));
  if (!both.client.info().has_atomics) co_return;
  const std::uint64_t first = must(co_await both.client.fetch_add(right.region(), 1));
  CHECK(std::memcmp(&first, source.data(), 8) == 0);
  CHECK(must(co_await both.client.compare_swap(right.region(), 0, 0)) == first + 1);
}

TASK_CASE("atomics give the old value, in the order started, or else are unsupported", bed& t) {
  ends both = co_await t.connect();
  if (!both.client.info().has_atomics) {
    const shared_memory far = co_await t.share(both.server, 8, read_write);
    CHECK(failure_of(co_await both.client.fetch_add(far.region, 1)) == errc::unsupported);
    CHECK(failure_of(co_await both.client.compare_swap(far.region, 0, 1)) == errc::unsupported);
    CHECK(failure_of(co_await both.server.expose(far.memory, rights::atomic)) == errc::unsupported);
    co_return co_await expect_healthy(both);
  }
  const shared_memory far = co_await t.share(both.server, 16, rights::atomic);
  const remote_region counter = far.region.subregion(8, 8);
  std::deque<started<std::uint64_t>> pending;
  for (int i = 0; i < 200; ++i) pending.emplace_back(t.loop, both.client.fetch_add(counter, 2));
  for (std::size_t i = 0; i < 200; ++i) REQUIRE(must(co_await pending[i].outcome()) == 2 * i);
  CHECK(must(co_await both.client.compare_swap(counter, 1, 7)) == 400);
  CHECK(must(co_await both.client.compare_swap(counter, 400, 7)) == 400);
  CHECK(must(co_await both.client.fetch_add(counter, 0)) == 7);
  CHECK(is_zero(far.memory.bytes().first(8)));
}

TASK_CASE("a bad argument fails its operation alone, with no part of it done", bed& t) {
  ends both = co_await t.connect();
  connection& peer = both.client;
  const shared_memory far =
      co_await t.share(both.server, 16, with_atomics_if_any(peer, read_write));
  const buffer near = t.allocate_pattern(17, 1);
  const std::vector<transfer> batch{{near.subslice(0, 8), far.region}, {near, far.region}};
  const auto bad = errc::invalid_argument;
  CHECK(failure_of(co_await peer.write(near, far.region)) == bad);
  CHECK(failure_of(co_await peer.write(near.bytes(), far.region)) == bad);
  CHECK(failure_of(co_await peer.write(batch)) == bad);
  CHECK(failure_of(co_await peer.read(near.subslice(10, 10), far.region)) == bad);
  const errc bad_atomic = peer.info().has_atomics ? bad : errc::unsupported;
  CHECK(failure_of(co_await peer.fetch_add(far.region.subregion(4, 8), 1)) == bad_atomic);
  CHECK(failure_of(co_await peer.fetch_add(far.region.subregion(8, 7), 1)) == bad_atomic);
  CHECK(failure_of(co_await peer.expose(near.subslice(18, 0), rights::read)) == bad);
  CHECK(failure_of(co_await peer.expose(near, rights{})) == bad);
  co_await expect_healthy(both);
  CHECK(is_zero(far.memory.bytes()));
}

TASK_CASE("an exposure works after a request with an immediate", bed& t) {
  ends both = co_await t.connect();
  co_await write_and_notify(both.server, both.server.write(bytes_of(""), {}), 1);
  must(co_await both.server.flush());
  const shared_memory far = co_await t.share(both.server, 8, rights::read);
  const buffer near = t.allocate_pattern(8, 1);
  must(co_await both.client.read(near, far.region));
  CHECK(is_zero(near.bytes()));
}

TASK_CASE("a revoked exposure is out of the peer's reach", bed& t) {
  const buffer near = t.allocate_pattern(64, 1);
  for (const std::string_view way : {"revoke", "destroy the exposure", "destroy the buffer"}) {
    CAPTURE(way);
    ends both = co_await t.connect();
    std::vector<std::byte> target(64);
    buffer registered = must(t.context.register_memory(target));
    exposure right = must(co_await both.server.expose(registered, rights::write));
    const remote_region region = right.region();
    must(co_await both.client.write(near.subslice(0, 8), region));
    if (way == "revoke") must(co_await right.revoke());
    if (way == "destroy the exposure") right = {};
    if (way == "destroy the buffer") registered = {};
    co_await expect_healthy(both);
    co_await expect_denied(both, failure_of(co_await both.client.write(near, region)));
    CHECK(is_zero(std::span(target).subspan(8)));
  }
}

TASK_CASE("a peer reaches only that slice, with those rights", bed& t) {
  const buffer near = t.allocate_pattern(64, 1);
  const buffer far = t.allocate(256);
  for (int offence = 0; offence < 6; ++offence) {
    CAPTURE(offence);
    ends both = co_await t.connect();
    if (offence == 5 && !both.client.info().has_atomics) break;
    const exposure right = must(co_await both.server.expose(
        far.subslice(64, 64), offence == 0 ? rights::read : rights::write));
    remote_region region = right.region();
    if (offence == 1) ++region.address;
    if (offence == 2) --region.address;
    if (offence == 3) region.key ^= 1;
    error cause;
    if (offence <= 3) cause = failure_of(co_await both.client.write(near, region));
    if (offence == 4) cause = failure_of(co_await both.client.read(near, region));
    if (offence == 5) cause = failure_of(co_await both.client.fetch_add(region, 1));
    co_await expect_denied(both, cause);
    CHECK(is_zero(far.bytes()));
    CHECK(holds_pattern(near.bytes(), 64, 1));
  }
}

TASK_CASE("an exposure works on its own connection only, or without windows on its device",
          bed& t) {
  ends owner = co_await t.connect();
  ends stranger = co_await t.connect();
  const shared_memory far = co_await t.share(owner.server, 64, rights::write);
  const buffer near = t.allocate_pattern(64, 1);
  const error cause = failure_of(co_await stranger.client.write(near, far.region));
  if (owner.server.transport() == "rdma" && !owner.server.info().has_memory_windows) {
    CHECK(holds_pattern(far.memory.bytes(), 64, 1));
    co_return;
  }
  co_await expect_denied(stranger, cause);
  CHECK(is_zero(far.memory.bytes()));
  must(co_await owner.client.write(near, far.region));
}

TASK_CASE("a failed copied write shows on flush and on close", bed& t) {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::read);
  (void)co_await both.client.write(bytes_of("forbidden"), far.region);
  const errc denied = as_reported(both.client, errc::access_denied);
  CHECK(failure_of(co_await both.client.flush()) == denied);
  CHECK(failure_of(co_await both.client.close()) == denied);
}

TASK_CASE(needs_back_pressure *
              "a peer that does not read can neither delay a revocation nor break an exposure",
          bed& t) {
  ends both = co_await t.connect();
  shared_memory first = co_await t.share(both.server, 64, rights::write);
  const std::size_t accepted = co_await t.stall(both.server);
  must(co_await first.right.revoke());
  started second(t.loop, both.server.expose(first.memory, rights::write));
  co_await expect_patterns(both.client, accepted, 8192);
  const exposure right = must(co_await second.outcome());
  must(co_await both.client.write(bytes_of("fine"), right.region()));
  must(co_await both.client.flush());
  CHECK(text_of(first.memory.bytes().first(4)) == "fine");
}

TASK_CASE("a write does not wait for a later send that the peer holds up", bed& t) {
  ends both = co_await t.connect({.recv_depth = 0});
  const shared_memory far = co_await t.share(both.server, 64, rights::write);
  const buffer near = t.allocate_pattern(64, 1);
  started written(t.loop, both.client.write(near, far.region));
  must(co_await both.client.send(bytes_of("never read")));
  must(co_await written.outcome());
  CHECK(holds_pattern(far.memory.bytes(), 64, 1));
  both.client.abort();
}
