#include <cordma/lib/flow/backoff.hpp>
#include <cordma/lib/flow/spin_timer.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

namespace {

// How long it spins after one activity, if the peer takes that long to get up.
std::chrono::microseconds spin_after_activity(spin_timer& timer,
                                              std::chrono::microseconds wake_up) {
  static time_point start;
  start += 1h;
  timer.record_activity();
  auto passed = 0us;
  while (timer.wants_to_spin(start + passed, [&] { return passed < wake_up; })) passed += 1us;
  timer.record_sleep();
  return passed;
}

}  // namespace

TEST_CASE("each loss doubles the chances passed up, to a limit, and a win ends that") {
  backoff gambles;
  const auto passed_after = [&](bool won) {
    gambles.record(won);
    unsigned passed = 0;
    while (!gambles.should_try()) ++passed;
    return passed;
  };
  for (const unsigned expected : {1, 2, 4, 8, 16, 32, 64, 128, 256, 256}) {
    CHECK(passed_after(false) == expected);
  }
  CHECK(passed_after(true) == 0);
  CHECK(passed_after(false) == 1);
}

TEST_CASE("the spin time starts once a woken peer is up") {
  spin_timer timer(50us);
  CHECK(spin_after_activity(timer, 0us) == 50us);
  CHECK(spin_after_activity(timer, 200us) == 250us);
  CHECK(spin_after_activity(timer, 200us) == 250us);
}

TEST_CASE("a spin of zero waits for nobody") {
  spin_timer timer(0us);
  CHECK(spin_after_activity(timer, 200us) == 0us);
}

TEST_CASE("a peer that cannot get up while we spin is hardly ever waited for") {
  spin_timer timer(50us);
  CHECK(spin_after_activity(timer, 1h) == spin_timer::longest_wake_up + 50us);
  auto total = 0us;
  for (int round = 0; round < 1000; ++round) total += spin_after_activity(timer, 1h);
  CHECK(total < 1000 * 56us);
}

TEST_CASE("the spin time starts after news that is expected soon, but not late") {
  const auto never_waking = [] { return false; };
  for (const auto& [delay, spins] : {std::pair{200us, true}, {501us, false}}) {
    detail::spin_timer timer(50us);
    const detail::time_point start = detail::clock::now();
    timer.expect_event(start, delay);
    timer.record_activity();
    CHECK(timer.wants_to_spin(start, never_waking));
    CHECK(timer.wants_to_spin(start + 249us, never_waking) == spins);
    CHECK_FALSE(timer.wants_to_spin(start + 250us, never_waking));
  }
}
