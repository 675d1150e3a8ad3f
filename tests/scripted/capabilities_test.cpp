// Devices that lack something.
#include <deque>

#include "tests/scripted/scripted_bed.hpp"

using namespace test;

namespace {

struct inline_limit {
  const char* name;
  std::uint32_t most, expected;
  std::size_t refusals;
};
constexpr inline_limit inline_limits[] = {
    {"plenty", 256, 128, 0}, {"as siw", 80, 80, 3}, {"none", 0, 0, 8}};

}  // namespace

SCRIPTED_CASE("the inline wish falls back once for a device, and each size arrives") {
  const inline_limit& row = each_row(inline_limits);
  stand_in::offer({.max_inline = row.most});
  ends both = co_await t.connect();
  co_await expect_new_connection_works(t);
  CHECK(calls_of("rdma_create_qp") == 4 + 2 * row.refusals);  // with a trial of the least depth
  CHECK(both.client.info().max_inline == row.expected);
  const shared_memory far = co_await t.share(both.server, 200, rights::write);
  for (const std::size_t size : {0U, 1U, row.expected, row.expected + 1}) {
    CAPTURE(size);
    const buffer near = t.allocate_pattern(size, 0);
    must(co_await both.client.write(near, far.region));
    CHECK(holds_pattern(far.memory.bytes().first(size), size, 0));
    must(co_await both.client.send(near));
    co_await send_patterns(both.client, 1, size);
    for (int i = 0; i < 2; ++i) co_await expect_patterns(both.server, 1, size);
  }
}

SCRIPTED_CASE("without windows an exposure is a registration of that slice, until revoked") {
  const std::string_view offence = each_of(std::array{"past the slice", "after revoking"});
  stand_in::offer({.has_windows = false});
  ends both = co_await t.connect();
  CHECK_FALSE(both.server.info().has_memory_windows);
  const buffer far = t.allocate(24);
  const std::size_t regions = live("region");
  exposure right = must(co_await both.server.expose(far.subslice(8, 8), rights::write));
  CHECK(live("region") == regions + 1);
  remote_region region = right.region();
  must(co_await both.client.write(bytes_of("allowed!"), region));
  must(co_await both.client.flush());
  if (offence == "after revoking") {
    must(co_await right.revoke());
  } else {
    ++region.address;
  }
  must(co_await both.client.write(bytes_of("too much"), region));
  CHECK(failure_of(co_await both.client.flush()) == errc::access_denied);
  CHECK(text_of(far.bytes().subspan(8, 8)) == "allowed!");
  CHECK(is_zero(far.bytes().last(8)));
  CHECK(calls_of("ibv_alloc_mw") == 0);
}

SCRIPTED_CASE("without atomics they are unsupported, and fail alone") {
  stand_in::offer({.has_atomics = false});
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 8, rights::write);
  CHECK_FALSE(both.client.info().has_atomics);
  CHECK(failure_of(co_await both.client.fetch_add(far.region, 1)) == errc::unsupported);
  CHECK(failure_of(co_await both.client.compare_swap(far.region, 0, 1)) == errc::unsupported);
  CHECK(failure_of(co_await both.server.expose(far.memory, rights::atomic)) == errc::unsupported);
  co_await expect_healthy(both);
}

SCRIPTED_CASE("the read depth is the lower of the two sides', and at 0 a read fails at once") {
  const std::uint8_t served = each_of(std::array{"1", "0"}) == "1" ? 1 : 0;
  stand_in::offer({.max_reads_issued = 16, .max_reads_served = served});
  ends both = co_await t.connect();
  CHECK(both.client.info().read_depth == served);
  CHECK(both.server.info().read_depth == served);
  const shared_memory far = co_await t.share(both.server, 64, rights::read | rights::atomic);
  fill(far.memory.bytes(), 1);
  const buffer near = t.allocate(64);
  std::deque<started<void>> reads;
  for (std::size_t i = 0; i < 64; ++i) {
    reads.emplace_back(t.loop, both.client.read(near.subslice(i, 1), far.region.subregion(i, 1)));
  }
  const errc expected = served == 0 ? errc::unsupported : errc{};
  for (auto& each : reads) CHECK(failure_of(co_await each.outcome()) == expected);
  CHECK(failure_of(co_await both.client.fetch_add(far.region, 0)) == expected);
  CHECK(holds_pattern(near.bytes(), 64, 1) == (served != 0));
  co_await expect_healthy(both);
}

// The stand-in refuses both.
SCRIPTED_CASE("empty operations post no empty entry, and register no empty memory") {
  ends both = co_await t.connect({}, {.recv_depth = 0});
  const shared_memory far = co_await t.share(both.server, 8, rights::read | rights::write);
  const buffer nothing = must(t.context.register_memory({}));
  const buffer near = t.allocate_pattern(1000, 0);
  for (const slice empty : {slice(nothing), near.subslice(5, 0)}) {
    must(co_await both.client.write(empty, far.region));
    must(co_await both.client.read(empty, far.region));
    must(co_await both.client.write(empty.bytes(), far.region));
    must(co_await both.client.send(empty));
    CHECK(must(co_await both.server.recv(empty)).size == 0);
    must(co_await both.server.write(empty, far.region).with_immediate(7));
    CHECK(must(co_await both.client.recv()).immediate() == 7);
    const std::vector<slice> parts{near.subslice(0, 500), empty, near.subslice(500, 500)};
    must(co_await both.server.send(parts));
    co_await expect_patterns(both.client, 1, 1000);
  }
}

SCRIPTED_CASE("small limits on gathering and on one transfer are worked around") {
  stand_in::offer({.max_gather = 1, .max_transfer = 8192});
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 40'000, rights::read | rights::write);
  const buffer near = t.allocate_pattern(40'000, 0);
  const std::vector<slice> parts{near.subslice(0, 500), near.subslice(500, 500)};
  must(co_await both.client.send(parts));
  co_await expect_patterns(both.server, 1, 1000);
  must(co_await both.client.write(near.bytes(), far.region));
  must(co_await both.client.flush());
  CHECK(holds_pattern(far.memory.bytes(), 40'000, 0));
  fill(far.memory.bytes(), 1);
  must(co_await both.client.read(near, far.region));
  CHECK(holds_pattern(near.bytes(), 40'000, 1));
}

SCRIPTED_CASE("a key of over 32 bits fails each kind of operation alone") {
  ends both = co_await t.connect();
  const shared_memory far =
      co_await t.share(both.server, 1000, rights::read | rights::write | rights::atomic);
  remote_region wide = far.region;
  wide.key |= std::uint64_t{1} << 32;
  const buffer near = t.allocate_pattern(1000, 0);
  const errc bad = errc::invalid_argument;
  CHECK(failure_of(co_await both.client.write(near, wide)) == bad);
  CHECK(failure_of(co_await both.client.write(near.subslice(0, 8), wide)) == bad);
  CHECK(failure_of(co_await both.client.write(near.bytes(), wide)) == bad);
  CHECK(failure_of(co_await both.client.read(near, wide)) == bad);
  CHECK(failure_of(co_await both.client.fetch_add(wide, 1)) == bad);
  co_await expect_healthy(both);
  CHECK(is_zero(far.memory.bytes()));
}
