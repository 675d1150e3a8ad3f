// Random trials side by side. A seed fixes their choices, but not what the clock and device do.
//   CORDMA_TEST_SEED     runs that one seed, or starts a soak with it
//   CORDMA_TEST_SEEDS    how many fixed ones to run otherwise
//   CORDMA_SOAK_SECONDS  how long the soak lasts
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/random/trial.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

constexpr std::size_t trials_at_once = 8;
constexpr std::size_t steps_in_a_trial = 300;

std::optional<std::uint64_t> number_in(const char* variable) {
  const char* written = std::getenv(variable);
  return written != nullptr ? std::optional(std::stoull(written)) : std::nullopt;
}

// Beside the trials, one connection lasts through all seeds, and must never notice them.
task<> run_seed(bed& t, ends& bystander, std::uint64_t seed, verdict& found) {
  std::cout << "seed " << seed << '\n';  // first, as a crash could not say it
  alarm(120);
  stoppable_reactor stoppable(t.loop);
  {
    other_thread other;
    dice seeds(seed);
    std::deque<trial> trials;
    std::vector<task<>> all = tasks(send_patterns(bystander.client, 100, 1000),
                                    expect_patterns(bystander.server, 100, 1000));
    while (trials.size() < trials_at_once) {
      all.push_back(
          trials.emplace_back(t, stoppable, other, found, seeds.word()).run(steps_in_a_trial));
    }
    co_await when_all(std::move(all));
  }
  co_await stoppable.finish_closing();
  REQUIRE_MESSAGE(found.faults == 0, "with CORDMA_TEST_SEED=", seed, ":\n", found.report);
}

struct footprint {
  static footprint now() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    const auto heap = mallinfo2();
    return {heap.uordblks + heap.hblkhd, pages * getpagesize(), open_descriptors()};
  }
  void keep_least(const footprint& other) {
    *this = {std::min(heap, other.heap), std::min(resident, other.resident),
             std::min(descriptors, other.descriptors)};
  }

  std::size_t heap = SIZE_MAX, resident = SIZE_MAX, descriptors = SIZE_MAX;
};

}  // namespace

TASK_CASE("random operations, stops and destructions keep every promise", bed& t) {
  ends bystander = co_await t.connect();
  verdict found;
  if (const auto seed = number_in("CORDMA_TEST_SEED"))
    co_return co_await run_seed(t, bystander, *seed, found);
  for (std::uint64_t seed = 1; seed <= number_in("CORDMA_TEST_SEEDS").value_or(24); ++seed) {
    co_await run_seed(t, bystander, seed, found);
  }
  for (const char* what :
       {"messages", "streams read to their end", "canaries", "write done", "copied write done",
        "read done", "exposures revoked", "close done", "recv withdrawn", "recv cut short",
        "connections destroyed", "races with a sleep", "races of receives", "peers stopped",
        "batches cut short"}) {
    CHECK_MESSAGE(found.seen[what] != 0, "the seeds never got to: ", std::string(what));
  }
  CHECK((found.seen["fetch_add done"] != 0) == bystander.client.info().has_atomics);
}

// The least footprint of each fifth is compared, since closing connections come and go.
TEST_CASE("a soak loses nothing, and its memory stays level" * doctest::test_suite("soak") *
          doctest::skip()) {
  const std::chrono::duration<double> length(std::stod(setting("CORDMA_SOAK_SECONDS")));
  const std::uint64_t first_seed = number_in("CORDMA_TEST_SEED").value_or(std::random_device()());
  std::array<footprint, 5> fifths;
  verdict found;
  const auto loop = make(first_seed % 2 == 0 ? reactor_kind::uring : reactor_kind::asio);
  bed t(*loop);
  ends bystander = loop->run(t.connect());
  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t seed = first_seed;; ++seed) {
    const auto fifth =
        static_cast<std::size_t>((std::chrono::steady_clock::now() - start) / length * 5);
    if (fifth >= fifths.size()) break;
    loop->run(run_seed(t, bystander, seed, found));
    fifths[fifth].keep_least(footprint::now());
  }
  for (const auto& [what, count] : found.seen) std::cout << what << ": " << count << '\n';
  for (const footprint& each : fifths) {
    REQUIRE_MESSAGE(each.heap != SIZE_MAX, "the soak is too short to show a trend");
    std::cout << "heap " << each.heap / 1024 << " KiB, resident " << each.resident / 1024
              << " KiB, descriptors " << each.descriptors << '\n';
  }
  const footprint& warm = fifths[1];
  CHECK(fifths.back().heap <= warm.heap + (128 << 10));
  CHECK(fifths.back().resident <= warm.resident + warm.resident / 4);
  CHECK(fifths.back().descriptors <= warm.descriptors);
}
