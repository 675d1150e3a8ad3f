// Requests at the edges of what a device takes.
#include <rdma/rdma_cma.h>

#include <cstring>

#include <cordma/lib/rdma/device_registry.hpp>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"

using namespace test;

URING_CASE("a write with a stale key is named as the cause of all that is behind it", bed& t) {
  ends both = co_await t.connect();
  shared_memory far = co_await t.share(both.server, 64, rights::write);
  must(co_await far.right.revoke());
  const buffer near = t.allocate(4096);
  started receiving(t.loop, both.client.recv());
  started before(t.loop, both.client.send(near));
  started writing(t.loop, both.client.write(near.subslice(0, 64), far.region));
  started behind(t.loop, both.client.send(near));
  must(co_await before.outcome());
  std::vector<error> causes;
  causes.push_back(failure_of(co_await writing.outcome()));
  causes.push_back(failure_of(co_await behind.outcome()));
  causes.push_back(failure_of(co_await receiving.outcome()));
  for (const error& cause : causes) {
    CHECK(cause == errc::access_denied);
    CHECK(mentions(cause, "a write ended with \"remote access error\""));
  }
}

URING_CASE("an inline size that is refused is lowered once, and sends around it arrive", bed& t) {
  constexpr std::uint32_t beyond_any_device = 1 << 16;
  const ends first = co_await t.connect();
  const auto adapter = must(detail::shared_device(*first.server.native_handle().id->verbs));
  const std::uint32_t usual = adapter->inline_size_to_try.exchange(beyond_any_device);
  ends both = co_await t.connect();
  const std::uint32_t remembered = adapter->inline_size_to_try.exchange(usual);
  const std::size_t limit = both.server.info().max_inline;
  CHECK(remembered < beyond_any_device);
  CHECK(limit >= remembered);
  for (const std::size_t size : {limit, limit + 1}) {
    co_await send_patterns(both.server, 3, size);
    co_await expect_patterns(both.client, 3, size);
  }
}

URING_CASE("a large read that is given up half way never touches its memory again", bed& t) {
  constexpr std::size_t size = 4 << 20;
  std::vector<std::byte> canary(size);
  ends bystander = co_await t.connect();
  const buffer source = t.allocate(size);
  std::memset(source.bytes().data(), 1, size);
  for (const std::string_view way : {"cancel", "destroy the operation", "destroy the buffer"}) {
    CAPTURE(way);
    ends both = co_await t.connect({.cancel_grace = 0ms});
    const exposure right = must(co_await both.server.expose(source, rights::read));
    buffer registered = must(t.context.register_memory(canary));
    started reading(t.loop, both.client.read(registered, right.region()));
    const volatile std::byte& first = canary.front();
    while (first == std::byte{0}) must(co_await t.loop.schedule());
    if (way == "destroy the operation") reading.destroy();
    if (way == "destroy the buffer") registered = {};
    if (way == "cancel") {
      reading.request_stop();
      (void)co_await reading.outcome();
    }
    std::memset(canary.data(), 0, size);
    // This queues behind any packets that are still on their way.
    co_await expect_healthy(bystander);
    CHECK(std::memchr(canary.data(), 1, size) == nullptr);
  }
}
