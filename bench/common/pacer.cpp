#include "bench/common/pacer.hpp"

#include <algorithm>
#include <utility>

namespace bench {
namespace {

constexpr std::int64_t longest_stride = 4096;
constexpr std::chrono::milliseconds between_readings(1);
constexpr std::chrono::milliseconds between_reports(250);

}  // namespace

pacer::pacer(std::chrono::nanoseconds length, std::function<void(double)> on_progress)
    : on_progress_(std::move(on_progress)), end_(start_ + length) {}

bool pacer::read_clock() {
  const clock::time_point now = clock::now();
  if (!goes_on_at(now)) return false;
  const bool is_early = now - std::exchange(last_reading_, now) < between_readings;
  stride_ = std::clamp<std::int64_t>(is_early ? stride_ * 2 : stride_ / 2, 1, longest_stride);
  steps_left_ = stride_;
  return true;
}

bool pacer::report(clock::time_point now) {
  if (now >= end_) return false;
  next_report_ = std::min<clock::time_point>(now + between_reports, end_);
  if (on_progress_) on_progress_(std::chrono::duration<double>(now - start_) / (end_ - start_));
  return true;
}

}  // namespace bench
