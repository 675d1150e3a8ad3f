// The three ways in which a one-sided operation gets done.
#include <sys/syscall.h>

#include <csignal>

#include "tests/shm/shm_bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr rights all_rights = rights::read | rights::write | rights::atomic;

task<> write_and_read_back(bed& t, connection& peer, remote_region region) {
  const buffer from = t.allocate_pattern(mebibyte, 1);
  const buffer into = t.allocate(mebibyte);
  must(co_await peer.write(from, region));
  must(co_await peer.read(into, region));
  if (!holds_pattern(into.bytes(), mebibyte, 1)) throw std::runtime_error("the data differs");
}

// The argument is 'r' or 'w', for the call that it forbids itself, and the address.
const role confined_initiator("confined_initiator", [](const std::string& argument) {
  refuse_system_call(argument[0] == 'r' ? SYS_process_vm_readv : SYS_process_vm_writev);
  run_as_client(argument.substr(1), [](bed& t, connection& peer) -> task<> {
    const remote_region region = co_await next_region(peer);
    co_await write_and_read_back(t, peer, region);
    const auto bytes = pattern(mebibyte, 2);
    must(co_await peer.write(bytes, region).with_immediate(5));
    must(co_await peer.close());
  });
});

const role endless_writer("endless_writer", [](const std::string& address) {
  run_as_client(address, [](bed& t, connection& peer) -> task<> {
    const remote_region region = co_await next_region(peer);
    const buffer from = t.allocate_pattern(mebibyte, 1);
    must(co_await peer.write(from, region).with_immediate(0));
    while (co_await peer.write(from, region)) {
    }
  });
});

}  // namespace

const role test::frozen_target("frozen_target", [](const std::string& address) {
  run_as_client(address, [](bed& t, connection& peer) -> task<> {
    std::vector<std::byte> own(mebibyte);
    const buffer allocated = t.allocate(mebibyte);
    const buffer registered = must(t.context.register_memory(own));
    const exposure first = must(co_await peer.expose(allocated, all_rights));
    const exposure second = must(co_await peer.expose(registered, all_rights));
    co_await advertise(peer, first);
    co_await advertise(peer, second);
    must(co_await t.loop.schedule());
    pause();
  });
});

TASK_CASE("one-sided operations need nothing of the target's reactor", shm_bed& t) {
  const child target(frozen_target, t.listening.address());
  connection peer = must(co_await t.listening.accept());
  const remote_region allocated = co_await next_region(peer);
  const remote_region registered = co_await next_region(peer);
  co_await write_and_read_back(t, peer, allocated);
  const std::uint64_t before = must(co_await peer.fetch_add(allocated, 1));
  CHECK(must(co_await peer.compare_swap(allocated, 0, 0)) == before + 1);
  co_await write_and_read_back(t, peer, registered);
}

TASK_CASE("where the kernel may not copy between processes, the target does", shm_bed& t) {
  for (const char* forbidden : {"r", "w"}) {
    child initiator(confined_initiator, forbidden + t.listening.address());
    connection peer = must(co_await t.listening.accept());
    std::vector<std::byte> own(mebibyte);
    const buffer registered = must(t.context.register_memory(own));
    const exposure right = must(co_await peer.expose(registered, all_rights));
    co_await advertise(peer, right);
    CHECK(must(co_await peer.recv()).immediate() == 5);
    CHECK(holds_pattern(own, mebibyte, 2));
    CHECK(co_await initiator.exit_status(t.loop) == 0);
  }
}

TASK_CASE("memory stays untouched after revoke, under a writer that lives or is killed",
          shm_bed& t) {
  for (int round = 0; round < 10; ++round) {
    child writer(endless_writer, t.listening.address());
    connection peer = must(co_await t.listening.accept());
    shared_memory far = co_await t.share(peer, mebibyte, rights::write);
    co_await advertise(peer, far.right);
    must(co_await peer.recv());
    if (round % 2 == 1) writer.signal(SIGKILL);
    must(co_await far.right.revoke());
    std::ranges::fill(far.memory.bytes().last(4096), std::byte{0});
    co_await writer.exit_status(t.loop);
    CHECK(is_zero(far.memory.bytes().last(4096)));
  }
}

TASK_CASE("exposures beyond the shared table work too, and are checked", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const buffer far = t.allocate(1100);
  std::vector<exposure> exposures;
  for (std::size_t i = 0; i < far.size(); ++i) {
    exposures.push_back(must(co_await both.server.expose(far.subslice(i, 1), rights::write)));
    must(co_await both.client.write(bytes_of("x"), exposures.back().region()));
  }
  must(co_await both.client.flush());
  CHECK(text_of(far.bytes()) == std::string(1100, 'x'));
  CHECK(failure_of(co_await both.client.read(far.subslice(0, 1), exposures.back().region())) ==
        errc::access_denied);
}

TASK_CASE("after a burst of exposures, the next is in the shared table again", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const buffer far = t.allocate(1);
  std::vector<exposure> burst;
  while (burst.size() < 2000) burst.push_back(must(co_await both.server.expose(far, rights::read)));
  for (exposure& each : burst) must(co_await each.revoke());
  CHECK(must(co_await both.server.expose(far, rights::read)).region().key % 65536 == 0);
}

TASK_CASE("keys fit in 32 bits, and one exposure too many fails alone", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const buffer far = t.allocate(1);
  std::vector<exposure> exposures;
  while (exposures.size() < 65536) {
    exposures.push_back(must(co_await both.server.expose(far, rights::read)));
    REQUIRE(exposures.back().region().key <= UINT32_MAX);
  }
  CHECK(failure_of(co_await both.server.expose(far, rights::read)) == errc::resource_limit);
  exposures.pop_back();
  CHECK((co_await both.server.expose(far, rights::read)).has_value());
}

TASK_CASE("a long transfer takes many turns, so that others get theirs", shm_bed& t) {
  ends both = co_await t.connect_to(t.listening);
  const shared_memory far = co_await t.share(both.server, mebibyte, rights::write);
  const buffer near = t.allocate(mebibyte);
  const std::vector<transfer> batch(64, {near, far.region});
  started writing(t.loop, both.client.write(batch));
  for (int i = 0; i < 8; ++i) must(co_await t.loop.schedule());
  CHECK_FALSE(writing.done());
  must(co_await writing.outcome());
}
