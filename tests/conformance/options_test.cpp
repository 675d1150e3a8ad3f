#include <sys/syscall.h>

#include <cstring>

#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/support/pages.hpp"

using namespace test;

namespace {

constexpr exposure_options from_zero{.from_zero = true};

task<> expect_reachable(bed& t, ends& both, slice exposed, exposure_options options) {
  const rights all = with_atomics_if_any(both.server, rights::read | rights::write);
  const exposure right = must(co_await both.server.expose(exposed, all, options));
  CHECK((right.region().address == 0) == options.from_zero);
  REQUIRE(right.region().length == exposed.size());
  const buffer near = t.allocate_pattern(exposed.size() - 16, 1);
  const remote_region tail = right.region().subregion(16, near.size());
  must(co_await both.client.write(near, tail));
  CHECK(holds_pattern(exposed.bytes().subspan(16), near.size(), 1));
  fill(exposed.bytes().subspan(16), 2);
  must(co_await both.client.read(near, tail));
  CHECK(holds_pattern(near.bytes(), near.size(), 2));
  if (!both.client.info().has_atomics) co_return;
  must(co_await both.client.fetch_add(right.region(), 5));
  must(co_await both.client.compare_swap(right.region().subregion(8, 8), 0, 7));
  const std::array<std::uint64_t, 2> expected{5, 7};
  CHECK(std::memcmp(exposed.bytes().data(), expected.data(), sizeof expected) == 0);
}

// What a device lets a slice be exposed from zero.
enum class zero_base { any_slice, on_a_page, none };

task<zero_base> find_zero_base(bed& t) {
  ends both = co_await t.connect();
  const buffer memory = t.allocate(100'000);
  for (const std::size_t offset : {8, 0}) {
    const auto right =
        co_await both.server.expose(memory.subslice(offset, 8), rights::read, from_zero);
    if (right) co_return offset == 0 ? zero_base::on_a_page : zero_base::any_slice;
    CHECK(right.error() == errc::unsupported);
    CHECK(both.server.transport() == "rdma");
    co_await expect_healthy(both);
  }
  CHECK(is_iwarp(both.server));
  co_return zero_base::none;
}

const role without_mbind("without_mbind", [](const std::string&) {
  refuse_system_call(SYS_mbind);
  uring_reactor loop;
  bed t(loop);
  t.allocate(100);
  for (const bool huge : {false, true}) {
    const error cause = t.context.allocate(100, {.numa_node = 0, .huge_pages = huge}).error();
    if (cause != errc::unsupported) throw failure(cause);
    expect_in(cause.message(), "leave numa_node out");
  }
});

}  // namespace

TASK_CASE("shared_receive_memory is checked, and then works on any transport", bed& t) {
  const std::string address = setting("CORDMA_TEST_ADDRESS");
  const error unposted =
      t.context.listen(address, {.recv_depth = 0, .shared_receive_memory = 1 << 20}).error();
  CHECK(unposted == errc::invalid_argument);
  CHECK(mentions(unposted, "with recv_depth 0"));
  const error small = t.context.listen(address, {.shared_receive_memory = 1024}).error();
  CHECK(small == errc::invalid_argument);
  CHECK(mentions(small, "give at least 32768"));
  listener listening = t.listen({.shared_receive_memory = 32768});
  started accepting(t.loop, listening.accept());
  auto client = co_await t.dial(listening, {.shared_receive_memory = 32768});
  if (client.error() == errc::unsupported) {
    CHECK(mentions(client.error(), "has no shared receive queues"));
    co_return;
  }
  connection server = must(co_await accepting.outcome());
  // On iWARP nothing holds back a sender to a shared queue.
  const std::size_t count = is_iwarp(server) ? 3 : 50;
  co_await when_all(
      tasks(send_patterns(*client, count, 8192), expect_patterns(server, count, 8192)));
}

TASK_CASE("an exposure from zero has address 0, and reaches the slice's own bytes", bed& t) {
  const zero_base allowed = co_await find_zero_base(t);
  if (allowed == zero_base::none) co_return;
  ends both = co_await t.connect();
  std::vector<std::byte> own(70'000);
  const buffer registered = must(t.context.register_memory(own));
  const buffer allocated = t.allocate(own.size());
  for (const buffer* memory : {&allocated, &registered}) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory->bytes().data());
    const std::size_t start = allowed == zero_base::any_slice ? 5000 : 8192 - address % 4096;
    co_await expect_reachable(t, both, memory->subslice(start, 40'000), from_zero);
    CHECK(is_zero(memory->bytes().first(start)));
    CHECK(is_zero(memory->bytes().subspan(start + 40'000)));
  }
  if (allowed != zero_base::any_slice) co_return;
  const slice odd = allocated.subslice(3, 16);
  const error cause = failure_of(co_await both.server.expose(odd, rights::atomic, from_zero));
  CHECK(cause == errc::invalid_argument);
  CHECK(mentions(cause, "multiple of 8"));
  const exposure right = must(co_await both.server.expose(odd, rights::write, from_zero));
  must(co_await both.client.write(bytes_of("odd"), right.region()));
  must(co_await both.client.flush());
  CHECK(text_of(odd.bytes().first(3)) == "odd");
}

TASK_CASE("an exposure from zero keeps its bounds and rights, and can be revoked", bed& t) {
  const zero_base allowed = co_await find_zero_base(t);
  if (allowed == zero_base::none) co_return;
  const buffer memory = t.allocate(200'000);
  const slice exposed = memory.subslice(allowed == zero_base::any_slice ? 100 : 4096, 64);
  const auto real_address = reinterpret_cast<std::uintptr_t>(exposed.bytes().data());
  const std::array<std::uint64_t, 5> addresses{57, ~std::uint64_t{49}, real_address, 0, 0};
  for (std::size_t way = 0; way < addresses.size(); ++way) {
    CAPTURE(way);
    ends both = co_await t.connect();
    const rights access = way == 3 ? rights::read : rights::write;
    exposure right = must(co_await both.server.expose(exposed, access, from_zero));
    if (way == 4) must(co_await right.revoke());
    const remote_region target{addresses[way], 8, right.region().key};
    const buffer near = t.allocate_pattern(8, 1);
    CHECK(failure_of(co_await both.client.write(near, target)) ==
          as_reported(both.client, errc::access_denied));
  }
  CHECK(is_zero(memory.bytes()));
}

TASK_CASE("a buffer is on the node that was asked for, and a bad node is named", bed& t) {
  for (const std::size_t size : {100, 100'000}) {
    const buffer elsewhere = t.allocate(size);
    const int node = node_of(elsewhere.bytes().data());
    const buffer placed = must(t.context.allocate(size, {.numa_node = node}));
    CHECK(preferred_node_of(&placed.bytes().back()) == node);
    // As info() gives an unknown one.
    CHECK(t.context.allocate(size, {.numa_node = -1}).has_value());
    for (const int bad : {-2, 1023, 1024}) {
      const error cause = t.context.allocate(size, {.numa_node = bad}).error();
      CHECK(cause == errc::invalid_argument);
      CHECK(mentions(cause, "numa_node is " + std::to_string(bad)));
    }
  }
  co_return;
}

TEST_CASE("where mbind is forbidden, only a node that was asked for fails") {
  CHECK(child(without_mbind, "").wait() == 0);
}

TASK_CASE("huge pages are huge, and work as any other memory", bed& t) {
  ends both = co_await t.connect();
  for (const std::size_t size : {1000, (2 << 20) + 1}) {
    const buffer huge = must(t.context.allocate(size, {.huge_pages = true}));
    REQUIRE(huge.size() == size);
    CHECK(is_zero(huge.bytes().last(1000)));
    co_await expect_reachable(t, both, huge.subslice(0, 1000), {});
    const std::byte* start = huge.bytes().data();
    CHECK(mapping_kib(start, "Size:") >= 2048);
    CHECK((mapping_kib(start, "ShmemPmdMapped:") == mapping_kib(start, "Rss:") ||
           mapping_kib(start, "KernelPageSize:") == 2048));
  }
  CHECK(t.context.allocate(SIZE_MAX, {.huge_pages = true}).error() == errc::resource_limit);
}

TASK_CASE("memory with relaxed ordering works as any other", bed& t) {
  ends both = co_await t.connect();
  std::vector<std::byte> own(1000);
  const buffer registered = must(t.context.register_memory(own, {.relaxed_ordering = true}));
  const buffer allocated = must(t.context.allocate(1000, {.relaxed_ordering = true}));
  for (const buffer* each : {&registered, &allocated})
    co_await expect_reachable(t, both, *each, {});
}

TASK_CASE("a traffic class and an ACK timeout are checked, and then work on any transport",
          bed& t) {
  const error cause =
      t.context.listen(setting("CORDMA_TEST_ADDRESS"), {.ack_timeout = -1us}).error();
  CHECK(cause == errc::invalid_argument);
  CHECK(mentions(cause, "ack_timeout"));
  ends both = co_await t.connect({.traffic_class = 106, .ack_timeout = 300ms});
  co_await expect_healthy(both);
}
