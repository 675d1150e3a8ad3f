#include "tests/scripted/scripted_bed.hpp"

#include <cstdlib>

#include "tests/support/counting.hpp"
#include "tests/support/process.hpp"

namespace test {
namespace {

task<> with_bed(reactor& loop, const std::function<task<>(bed&)>& body) {
  bed t(loop, {.spin = 0us});
  co_await body(t);
}

}  // namespace

void run_scripted(reactor_kind kind, const std::function<task<>(bed&)>& body) {
  REQUIRE_MESSAGE(std::getenv("CORDMA_STAND_IN_SEED") == nullptr, "a script sets its own order");
  ::setenv("CORDMA_TEST_ADDRESS", (std::string("rdma://") + stand_in::ipv4_address + ":0").c_str(),
           1);
  ::unsetenv("CORDMA_TEST_SOURCE");
  stand_in::reset();
  const std::size_t descriptors = open_descriptors();
  {
    const auto loop = make(kind);
    loop->run(with_bed(*loop, body));
  }
  await_background_calls();
  const bool destroying_could_fail = stand_in::so_far().failed_destructions != 0;
  CHECK((stand_in::destroy_abandoned() == 0 || destroying_could_fail));
  for (const auto& each : stand_in::live_objects()) FAIL_CHECK(each.second, " left: ", each.first);
  stand_in::reset();
  CHECK(open_descriptors() == descriptors);
}

std::string_view each_of(std::span<const char* const> names) {
  std::string_view chosen;
  for (const char* name : names) {
    SUBCASE(name) { chosen = name; }
  }
  return chosen;
}

ibv_qp& pair_of(const connection& peer) {
  ibv_qp* pair = peer.native_handle().queue_pair;
  if (pair == nullptr) throw std::logic_error("the connection has ended");
  return *pair;
}

stand_in::counts counts_of(const connection& peer) { return stand_in::counts_of(pair_of(peer)); }

std::size_t calls_of(const char* call) { return stand_in::so_far().calls[call]; }

std::size_t live(const char* kind) { return stand_in::live_objects()[kind]; }

task<> settle(reactor& loop) {
  for (int turn = 0; turn < 16; ++turn) must(co_await loop.sleep_for(50us));
}

task<std::size_t> turns_in(reactor& loop, std::chrono::milliseconds time) {
  turn_counter counter(loop);
  must(co_await loop.sleep_for(time));
  co_return counter.turns;
}

task<> expect_new_connection_works(bed& t) {
  ends later = co_await t.connect();
  co_await expect_healthy(later);
}

}  // namespace test
