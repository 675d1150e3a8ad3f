#include <atomic>

#include "bench/common/pacer.hpp"
#include "bench/reference/references.hpp"
#include "bench/reference/two_cores.hpp"

namespace bench {
namespace {

// The client writes the odd counts, and the server the even ones. Processors fetch lines in pairs.
struct alignas(128) shared_line {
  std::atomic<std::uint64_t> count = 0;
};
constexpr std::uint64_t the_end = ~std::uint64_t{0};

void answer(shared_line& line) {
  for (;;) {
    const std::uint64_t seen = line.count.load(std::memory_order_acquire);
    if (seen == the_end) return;
    if (seen % 2 == 1) line.count.store(seen + 1, std::memory_order_release);
  }
}

timing ask(shared_line& line, std::chrono::nanoseconds time) {
  const std::uint64_t first = line.count.load();
  std::uint64_t count = first;
  pacer pace(time);
  do {
    line.count.store(count + 1, std::memory_order_release);
    count += 2;
    while (line.count.load(std::memory_order_acquire) != count) {
    }
  } while (pace.goes_on());
  return {count - first, pace.elapsed()};
}

}  // namespace

timing time_hand_over(std::chrono::nanoseconds time) {
  shared_line line;
  timing found{};
  run_on_two_cores([&] { answer(line); },
                   [&] {
                     ask(line, time / 10);
                     found = ask(line, time);
                     line.count = the_end;
                   });
  return found;
}

}  // namespace bench
