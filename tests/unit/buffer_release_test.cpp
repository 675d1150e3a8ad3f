// What destroying a buffer costs beside connections that have nothing to do with it.
#include <deque>

#include <cordma/coro/context/context_state.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

struct counting_connection final : detail::context_connection {
  counting_connection(detail::context_state& owner, std::size_t& total)
      : context_connection(owner), visits(total) {}
  ~counting_connection() { retire(); }

  void on_ready() override {}
  void flush() override {}
  void close_in_background() override {}
  void release_memory(const detail::extent&) override { ++visits; }
  void index_buffers() override { ++visits; }
  void add_to(context_stats&) const override {}

  std::size_t& visits;
};

}  // namespace

TASK_CASE("destroying buffers visits an idle connection at most twice in all", reactor& loop) {
  constexpr std::size_t idle = 1000, buffers = 100;
  context own(loop);
  const buffer lasting = must(own.allocate(64));
  std::size_t idle_visits = 0, busy_visits = 0;
  std::deque<counting_connection> others;
  while (others.size() < idle) {
    others.emplace_back(*detail::context_access::state_of(own), idle_visits).record_use_of(lasting);
  }
  counting_connection busy(*detail::context_access::state_of(own), busy_visits);
  for (std::size_t each = 0; each < buffers; ++each) {
    const buffer brief = must(own.allocate(64));
    busy.record_use_of(brief);
  }
  CHECK(busy_visits == buffers);
  CHECK(idle_visits == 2 * idle);
  co_return;
}
