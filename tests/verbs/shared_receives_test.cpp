// A shared receive queue at scale, by the kernel's own counts.
#include <unistd.h>

#include <cstring>
#include <semaphore>
#include <thread>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

constexpr connection_options frugal_client{
    .max_message_size = 16 << 10, .send_depth = 2, .recv_depth = 0, .connect_timeout = 60s};

task<ends> connect_through(bed& t, listener& listening, connection_options options) {
  started dialing(t.loop, t.dial(listening, options));
  connection_request request = must(co_await listening.next_request());
  connection server = must(co_await request.accept());
  connection client = must(co_await dialing.outcome());
  co_return ends{std::move(client), std::move(server)};
}

template <class Lane>
task<> in_eight_lanes(Lane lane) {
  std::vector<task<>> lanes;
  while (lanes.size() < 8) lanes.push_back(lane());
  co_await when_all(std::move(lanes));
}

task<> send_and_confirm(connection& peer, std::size_t count, bool& confirmed) {
  co_await send_patterns(peer, count, 1);
  const auto flushed = co_await peer.flush().timeout(1s);
  confirmed = flushed.has_value();
  peer.abort();
}

// Whether so many messages find a buffer, while this thread is blocked and posts none again.
task<bool> has_posted(listener& listening, std::size_t count) {
  std::binary_semaphore blocked(0);
  bool confirmed = false;
  std::jthread sender([&, address = listening.address()] {
    uring_reactor loop;
    context own(loop);
    const auto send = [&]() -> task<> {
      connection peer = must(co_await own.connect(address));
      blocked.acquire();
      co_await send_and_confirm(peer, count, confirmed);
    };
    loop.run(send());
  });
  const connection server = must(co_await listening.accept());
  blocked.release();
  sender.join();
  co_return confirmed;
}

}  // namespace

URING_CASE("1,000 connections receive into 8 MiB, and one that is never read starves none",
           bed& t) {
  alarm(300);  // Emulation under a sanitizer is slow.
  constexpr std::size_t count = 1000;
  connection_options options{.send_depth = 4, .connect_timeout = 60s, .keepalive = 0ms};
  options.shared_receive_memory = 8 << 20;
  listener listening = t.listen(options);
  options.shared_receive_memory = 32 << 10;
  bed clients(t.loop);
  const buffer bytes = t.allocate_pattern(8192, 0);
  // With the first, the buffer is registered and the clients have their queue.
  ends unread = co_await connect_through(clients, listening, options);
  must(co_await unread.client.send(bytes));
  const std::size_t with_one = pinned_kib();
  CHECK(with_one >= 8192);
  CHECK(with_one <= 8192 + 32 + 64);

  std::vector<ends> all;
  std::size_t begun = 1;
  co_await in_eight_lanes([&]() -> task<> {
    while (begun++ < count) {
      ends both = co_await connect_through(clients, listening, options);
      all.push_back(std::move(both));
    }
  });
  REQUIRE(kernel_objects("qp") == 2 * count);
  for (int sent = 0; sent < 1100; ++sent) must(co_await unread.client.send(bytes));
  for (ends& each : all) must(co_await each.client.send(bytes));
  for (ends& each : all) {
    const message next = must(co_await each.server.recv());
    REQUIRE(next.size() == bytes.size());
    REQUIRE(std::memcmp(next.bytes().data(), bytes.bytes().data(), bytes.size()) == 0);
  }
  MESSAGE(pinned_kib(), " KiB are pinned with ", count, " connections, ", with_one, " with one");
  CHECK(pinned_kib() == with_one);
}

URING_CASE("1,000 connections that end under traffic lose no shared buffer", bed& t) {
  alarm(300);
  constexpr std::size_t buffers = 64;
  connection_options options = frugal_client;
  options.recv_depth = 4;
  options.shared_receive_memory = buffers * options.max_message_size;
  listener listening = t.listen(options);
  ends bystander = co_await connect_through(t, listening, {.keepalive = 0ms});
  const buffer bytes = t.allocate(options.max_message_size);
  const std::size_t regions = kernel_objects("mr");
  co_await in_eight_lanes([&]() -> task<> {
    for (int cycle = 0; cycle < 125; ++cycle) {
      ends both = co_await connect_through(t, listening, frugal_client);
      for (int sent = 0; sent < 2; ++sent) (void)co_await both.client.send(bytes.bytes());
      must(co_await t.loop.schedule());
      if (cycle % 2 == 0) both.server.abort();
      both.client.abort();
    }
  });
  // Those that Soft-RoCE took along come back after some seconds.
  std::size_t tries = 1;
  for (; !co_await has_posted(listening, buffers); ++tries) must(co_await t.loop.sleep_for(500ms));
  MESSAGE("all buffers were posted at try ", tries);
  const bool has_more = co_await has_posted(listening, buffers + 1);
  CHECK_FALSE(has_more);
  co_await expect_healthy(bystander);
  CHECK(kernel_objects("mr") == regions);
}
