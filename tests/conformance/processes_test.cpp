// Every operation between two processes, with the far one on each reactor too.
#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

constexpr std::size_t region_size = 300'000;

// Exposes allocated memory and its own, echoes until told to revoke, and waits for the end.
task<> be_the_far_side(bed& t, connection& peer) {
  std::vector<std::byte> own(region_size);
  const buffer allocated = t.allocate(region_size);
  const buffer registered = must(t.context.register_memory(own));
  std::vector<exposure> exposures;
  for (const buffer* each : {&allocated, &registered}) {
    exposures.push_back(
        must(co_await peer.expose(*each, with_atomics_if_any(peer, rights::read | rights::write))));
    const auto advertisement = exposures.back().region().to_bytes();
    must(co_await peer.send(advertisement));
  }
  while (const auto next = co_await peer.recv()) {
    if (text_of(next->bytes()) == "revoke") must(co_await exposures[0].revoke());
    send_op echo = peer.send(next->bytes());
    if (next->immediate()) {
      must(co_await std::move(echo).with_immediate(*next->immediate()));
    } else {
      must(co_await std::move(echo));
    }
  }
}

const role far_side("far_side", [](const std::string& argument) {
  run_as_client(argument.substr(1), be_the_far_side,
                argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
});

task<> use_region(bed& t, connection& peer, remote_region region) {
  const buffer from = t.allocate_pattern(region_size, region.address);
  const buffer into = t.allocate(region_size);
  std::vector<transfer> batch;
  for (std::size_t at = 0; at < region_size; at += 1000) {
    batch.push_back({into.subslice(at, 1000), region.subregion(at, 1000)});
  }
  co_await write_and_notify(peer, peer.write(from, region), 7);
  co_await expect_notice(peer, 7);
  must(co_await peer.read(batch));
  CHECK(holds_pattern(into.bytes(), region_size, region.address));
  if (!peer.info().has_atomics) co_return;
  const std::uint64_t zero = 0;
  must(co_await peer.write(std::as_bytes(std::span(&zero, 1)), region));
  CHECK(must(co_await peer.fetch_add(region, 5)) == 0);
  CHECK(must(co_await peer.compare_swap(region, 5, 9)) == 5);
  CHECK(must(co_await peer.fetch_add(region, 0)) == 9);
}

}  // namespace

TEST_SUITE("two_processes") {
  TASK_CASE("every operation works between processes", bed & t) {
    listener listening = t.listen();
    for (const char* far_reactor : {"u", "a"}) {
      child other(far_side, far_reactor + listening.address());
      connection peer = must(co_await listening.accept());
      std::vector<remote_region> regions;
      while (regions.size() < 2) {
        regions.push_back(must(remote_region::from_bytes(must(co_await peer.recv()).bytes())));
      }
      for (const std::size_t size : {0, 64, 8192}) {
        co_await when_all(tasks(send_patterns(peer, 300, size), expect_patterns(peer, 300, size)));
      }
      for (const remote_region& region : regions) co_await use_region(t, peer, region);

      must(co_await peer.send(bytes_of("revoke")));
      must(co_await peer.recv());
      const buffer into = t.allocate(8);
      CHECK(failure_of(co_await peer.read(into, regions[0])) ==
            as_reported(peer, errc::access_denied));
      CHECK(co_await other.exit_status(t.loop) == 0);
    }
  }
}
