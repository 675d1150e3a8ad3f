#pragma once

#include <atomic>
#include <chrono>

namespace cordma::detail {

// The steady clock, which a test can move forward in place of a wait. The kernel does not know of
// that, so give it only differences from now().
class clock {
 public:
  using time_point = std::chrono::steady_clock::time_point;
  using duration = time_point::duration;
  using rep = duration::rep;
  using period = duration::period;
  static constexpr bool is_steady = true;

  static time_point now() noexcept {
    return std::chrono::steady_clock::now() + duration(offset_.load(std::memory_order_relaxed));
  }

  // For tests. A reactor that is asleep notices only when it wakes.
  static void advance(duration step) { offset_.fetch_add(step.count(), std::memory_order_relaxed); }
  // Goes back to real time, so call it only while no timer is set.
  static void reset() { offset_.store(0, std::memory_order_relaxed); }

 private:
  static inline std::atomic<rep> offset_{0};
};

using time_point = clock::time_point;

inline constexpr time_point never = time_point::max();

// In nanoseconds, where seconds::max() and the like would overflow.
template <class Rep, class Period>
[[gnu::always_inline]] inline std::chrono::nanoseconds saturated(
    std::chrono::duration<Rep, Period> span) {
  using std::chrono::nanoseconds;
  if (span <= span.zero()) return nanoseconds::zero();
  if (std::chrono::duration<double>(span) >= std::chrono::years(250)) return nanoseconds::max();
  return std::chrono::ceil<nanoseconds>(span);
}

// `start + delay`, where a delay too long to represent means `never`.
template <class Rep, class Period>
time_point after(time_point start, std::chrono::duration<Rep, Period> delay) {
  if (delay <= delay.zero()) return start;
  if (delay >= std::chrono::duration_cast<decltype(delay)>(never - start)) return never;
  return start + delay;
}

}  // namespace cordma::detail
