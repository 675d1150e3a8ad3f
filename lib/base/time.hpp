#pragma once

#include <chrono>

namespace cordma::detail {

using clock = std::chrono::steady_clock;
using time_point = clock::time_point;

inline constexpr time_point never = time_point::max();

// In nanoseconds, where seconds::max() and the like would overflow.
template <class Rep, class Period>
std::chrono::nanoseconds saturated(std::chrono::duration<Rep, Period> span) {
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
