// What the library leaves alone in its process, and in that process's children.
#include <algorithm>
#include <fstream>
#include <iterator>

#include <cordma/lib/memory/mapping.hpp>

#include "tests/rdma_support/streams.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"
#include "tests/support/child.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

std::ptrdiff_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

const role idle_helper("idle_helper", [](const std::string&) {});

}  // namespace

URING_CASE("a forked child keeps the rest of a registered page, and the parent the device",
           bed& t) {
  ends both = co_await t.connect();
  std::vector<std::byte> heap(2 * detail::page_size());
  const std::size_t half = detail::page_size() / 2;
  const auto start = reinterpret_cast<std::uintptr_t>(heap.data());
  const auto page = std::span(heap).subspan(detail::round_up(start, 2 * half) - start, 2 * half);
  fill(page.last(half), 1);
  const buffer registered = must(t.context.register_memory(page.first(half)));
  const exposure right = must(co_await both.server.expose(registered, rights::write));
  CHECK(run_forked([&] {
          if (!holds_pattern(page.last(half), half, 1)) throw std::runtime_error("it is gone");
        }) == 0);
  fill(page.last(half), 2);  // A copy on write now would part the page from the device.
  const buffer near = t.allocate_pattern(half, 3);
  must(co_await both.client.write(near, right.region()));
  CHECK(holds_pattern(page.first(half), half, 3));
}

URING_CASE("a forked child can read a message that its parent holds", bed& t) {
  ends both = co_await t.connect();
  co_await send_patterns(both.client, 1, 100);
  const message held = must(co_await both.server.recv());
  CHECK(run_forked([&] {
          if (!holds_pattern(held.bytes(), 100, 0)) throw std::runtime_error("it is gone");
        }) == 0);
}

URING_CASE("helpers that are spawned or forked during traffic disturb none of it", bed& t) {
  ends both = co_await t.connect();
  std::size_t sent = 0;
  std::size_t received = 0;
  const auto send = [&]() -> task<> {
    CHECK(co_await send_until_failure(both.client, sent) == errc::closed);
  };
  const auto receive = [&]() -> task<> {
    CHECK(co_await receive_until_failure(both.server, received) == errc::closed);
  };
  const auto start_helpers = [&]() -> task<> {
    co_await until(t.loop, [&] { return received > 10; });
    CHECK(run_forked([] {}) == 0);
    child helper(idle_helper, "");
    CHECK(co_await helper.exit_status(t.loop) == 0);
    must(co_await both.client.close());
  };
  co_await when_all(tasks(send(), receive(), start_helpers()));
  CHECK(received == sent);
}

URING_CASE("registering memory splits no mapping", bed& t) {
  constexpr std::size_t count = 1000;
  // With one device in use, memory is registered there at once.
  listener listening = t.listen();
  const auto in_use = co_await when_all(t.context.connect(listening.address()), listening.accept());
  const detail::mapping whole = must(detail::mapping::anonymous(2 * count * detail::page_size()));
  std::vector<buffer> registered(count);
  const std::ptrdiff_t before = mapping_count();
  for (std::size_t number = 0; number < count; ++number) {
    const auto piece = whole.bytes().subspan(2 * number * detail::page_size(), 100);
    registered[number] = must(t.context.register_memory(piece));
  }
  CHECK(kernel_objects("mr") >= count);
  CHECK(mapping_count() - before < 50);  // The allocator may add a few.
  registered.clear();
  CHECK(kernel_objects("mr") < 50);
}
