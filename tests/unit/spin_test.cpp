#include <cordma/lib/flow/backoff.hpp>
#include <cordma/lib/flow/spin_timer.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

namespace {

// One side of a connection, on a clock of its own.
struct side {
  // Waits for an event that comes after `gap`, and gives the time spent spinning. The peer is seen
  // to be waking up for `wake_up`.
  std::chrono::microseconds wait(std::chrono::microseconds gap,
                                 std::chrono::microseconds wake_up = 0us) {
    timer.record_activity(now);
    auto spun = 0us;
    while (spun < gap && timer.wants_to_spin(now + spun, [&] { return spun < wake_up; })) {
      timer.record_empty_poll();
      spun += 1us;
    }
    if (spun < gap) timer.record_sleep();
    now += gap;
    return spun;
  }
  // The peer runs only once this side sleeps.
  std::chrono::microseconds wait_on_shared_core() {
    const auto spun = wait(1h, 1h);
    now += spun + 8us - 1h;
    return spun;
  }
  std::chrono::microseconds total_of(int rounds, auto one_round) {
    auto total = 0us;
    while (rounds-- != 0) total += one_round();
    return total;
  }

  spin_timer timer{50us};
  time_point now{1h};
};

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

TEST_CASE_FIXTURE(side, "the spin time starts once a woken peer is up") {
  CHECK(wait(1s) == 50us);
  CHECK(wait(1s, 200us) == 250us);
  CHECK(wait(1s, 200us) == 250us);
  CHECK(wait(1s, 1s) == spin_timer::longest_wake_up + 50us);
}

TEST_CASE_FIXTURE(side, "a spin of zero waits for nobody, and the longest never ends") {
  timer = spin_timer(0us);
  CHECK(wait(1s, 200us) == 0us);
  timer = spin_timer(std::chrono::microseconds::max());
  CHECK(total_of(20, [&] { return wait(1ms); }) == 20ms);
}

TEST_CASE_FIXTURE(side, "a pause now and then does not stop the spinning") {
  for (int round = 0; round < 100; ++round) {
    REQUIRE(wait(1s) == 50us);
    REQUIRE(total_of(5, [&] { return wait(2us); }) == 10us);
  }
}

TEST_CASE_FIXTURE(side, "rare events are hardly spun for, and a burst is again at once") {
  CHECK(total_of(10'000, [&] { return wait(100us); }) < 2ms);
  total_of(2, [&] { return wait(10us); });
  CHECK(total_of(100, [&] { return wait(2us); }) == 200us);
}

TEST_CASE_FIXTURE(side, "a client that calls now and then spins for the answer alone") {
  const auto call = [&] {
    REQUIRE(wait(10us) == 10us);
    return wait(90us);
  };
  CHECK(total_of(10'000, call) < 2ms);
}

TEST_CASE_FIXTURE(side, "it hardly spins on a shared core, and does again on its own") {
  CHECK(total_of(10'000, [&] { return wait_on_shared_core(); }) < 10ms);
  CHECK(total_of(10'000, [&] { return wait_on_shared_core(); }) < 2ms);
  total_of(spin_history::most_skipped + 1, [&] { return wait(15us); });
  CHECK(total_of(100, [&] { return wait(2us); }) == 200us);
}

TEST_CASE_FIXTURE(side, "an answer from a peer that ran in our place is no success") {
  const auto round = [&] {
    timer.record_activity(now);
    timer.wants_to_spin(now, [] { return false; });
    return wait_on_shared_core();
  };
  CHECK(total_of(10'000, round) < 20ms);
}

TEST_CASE("the spin time starts after news that is expected soon, but not late") {
  const auto never_waking = [] { return false; };
  for (const auto& [delay, spins] : {std::pair{200us, true}, {501us, false}}) {
    detail::spin_timer timer(50us);
    const detail::time_point start = detail::clock::now();
    timer.expect_event(start, delay);
    timer.record_activity(start);
    CHECK(timer.wants_to_spin(start, never_waking));
    CHECK(timer.wants_to_spin(start + 249us, never_waking) == spins);
    CHECK_FALSE(timer.wants_to_spin(start + 250us, never_waking));
  }
}
