#include "tests/faults/guest_bed.hpp"
#include "tests/rdma_support/command.hpp"
#include "tests/rdma_support/fault_clock.hpp"
#include "tests/rdma_support/streams.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/counting.hpp"

using namespace test;

namespace {

task<> expect_removed(const fault_clock& since, task<error> traffic) {
  since.expect(co_await std::move(traffic), errc::device_removed);
}

// The goodbye of a device that is going may not get out.
task<> expect_peer_gone(const fault_clock& since, task<error> traffic) {
  since.expect(co_await std::move(traffic), errc::closed, errc::peer_lost);
}

task<> expect_asleep(reactor& loop) {
  const turn_counter counter(loop);
  must(co_await loop.sleep_for(300ms));
  CHECK(counter.turns < 100);
}

task<> expect_usable(bed& t, const buffer& memory) {
  ends both = co_await t.connect();
  co_await expect_healthy(both);
  fill(memory.bytes(), 0);
  must(co_await both.server.send(memory));
  co_await expect_patterns(both.client, 1, memory.size());
  const exposure right = must(co_await both.server.expose(memory, rights::write));
  const buffer near = t.allocate_pattern(memory.size(), 9);
  must(co_await both.client.write(near, right.region()));
  CHECK(holds_pattern(memory.bytes(), memory.size(), 9));
}

}  // namespace

TASK_CASE("a device that is deleted under traffic ends every waiter, and can come back",
          guest_bed& t) {
  std::vector<std::byte> own(4000);
  const buffer registered = must(t.context.register_memory(own));
  const buffer allocated = t.allocate(4000);
  bed bystander(t.loop);  // It has queues on the device, but no id that would be told.
  co_await expect_usable(bystander, registered);

  listener listening = t.listen();
  ends idle = co_await t.connect();
  ends busy = co_await t.connect();
  exposure right = must(co_await idle.server.expose(allocated, rights::write));
  co_await send_patterns(idle.client, 1, 100);
  const message lent = must(co_await idle.server.recv());
  started accepting(t.loop, listening.accept());
  started parked(t.loop, idle.server.recv());
  {
    const change restoring = restore_server_device_later();
    const fault_clock since("the server's device was deleted", 20s);
    std::size_t sent = 0;
    std::size_t received = 0;
    command deleting("rdma link delete rxe1");
    co_await when_all(tasks(expect_removed(since, send_until_failure(busy.server, sent)),
                            expect_peer_gone(since, receive_until_failure(busy.client, received))));
    CHECK(received > 0);
    CHECK(failure_of(co_await accepting.outcome()) == errc::device_removed);
    CHECK(failure_of(co_await parked.outcome()) == errc::device_removed);
    CHECK(failure_of(co_await idle.server.send(allocated)) == errc::device_removed);
    must(co_await right.revoke());
    // Soft-RoCE holds this up until the process has closed the device.
    co_await deleting.finished(t.loop);
    co_await expect_asleep(t.loop);
    CHECK(holds_pattern(lent.bytes(), 100, 0));
    CHECK(t.context.listen("rdma://192.0.2.2:0").error() == errc::unreachable);
  }
  co_await until(t.loop, [] { return server_device_has("192.0.2.2"); });
  CHECK(failure_of(co_await listening.accept()) == errc::device_removed);
  co_await expect_usable(t, allocated);
  co_await expect_usable(bystander, registered);
  bed fresh(t.loop);
  const buffer new_memory = fresh.allocate(4000);
  co_await expect_usable(fresh, new_memory);
}

URING_CASE("a wildcard listener outlasts a device, and serves it when it is back", guest_bed& t) {
  listener listening = must(t.context.listen("rdma://0.0.0.0:0"));
  const std::string address =
      "rdma://192.0.2.2" + listening.address().substr(listening.address().rfind(':'));
  auto [client, server] = co_await when_all(t.context.connect(address), listening.accept());
  started accepting(t.loop, listening.accept());
  {
    const change restoring = restore_server_device_later();
    command deleting("rdma link delete rxe1");
    CHECK(failure_of(co_await server.value().recv()) == errc::device_removed);
    co_await deleting.finished(t.loop);
  }
  co_await until(t.loop, [] { return server_device_has("192.0.2.2"); });
  ends both;
  both.client = must(co_await t.context.connect(address));
  both.server = must(co_await accepting.outcome());
  co_await expect_healthy(both);
}
