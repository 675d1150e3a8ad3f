#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace bench {

using clock = std::chrono::steady_clock;

// Ends loops after a set time. Reading the clock costs as much as a small message, so it does that
// only as often as the loop's speed calls for. Any number of loops on one thread may share it.
class pacer {
 public:
  // Starts now. `on_progress` gets the share of the time that has passed, some times a second.
  explicit pacer(std::chrono::nanoseconds length, std::function<void(double)> on_progress = {});

  // Once after each operation.
  bool goes_on() { return --steps_left_ > 0 || read_clock(); }
  // For a loop that has read the clock itself.
  bool goes_on_at(clock::time_point now) { return now < next_report_ || report(now); }

  std::chrono::nanoseconds elapsed() const { return clock::now() - start_; }

 private:
  bool read_clock();
  bool report(clock::time_point now);

  std::int64_t steps_left_ = 1;
  std::int64_t stride_ = 1;
  std::function<void(double)> on_progress_;
  clock::time_point start_ = clock::now();
  clock::time_point last_reading_ = start_;
  clock::time_point next_report_ = start_;
  clock::time_point end_;
};

}  // namespace bench
