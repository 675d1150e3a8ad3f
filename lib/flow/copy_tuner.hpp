#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace cordma::detail {

enum class copy_method : std::uint8_t {
  plain,
  prefetching,  // The room for the next record is fetched ahead.
  streaming,    // The stores go past the caches.
};

// Finds the fastest way to copy long records into a ring, by timing its laps. That depends on the
// processor, and on whether the two ends share a cache, which can change at any time.
class copy_tuner {
 public:
  static constexpr unsigned laps_timed = 3;
  static constexpr unsigned laps_between_trials = 96;

  copy_method method() const { return is_trial() ? rival_ : best_; }

  // The lap that has just ended took this long. A pause only adds time, so the least time counts.
  void record_lap(std::chrono::nanoseconds time) {
    // The first lap of a trial still meets the lines as the other method has left them.
    if (lap_ < laps_timed) best_time_ = std::min(best_time_, time);
    if (lap_ > laps_timed && is_trial()) rival_time_ = std::min(rival_time_, time);
    if (++lap_ == trial_end) judge();
    if (lap_ == laps_between_trials) lap_ = 0;
  }

 private:
  static constexpr unsigned trial_end = 2 * laps_timed + 1;
  static constexpr std::chrono::nanoseconds unknown = std::chrono::hours(1);

  bool is_trial() const { return lap_ >= laps_timed && lap_ < trial_end; }
  static copy_method after(copy_method one) {
    return static_cast<copy_method>((static_cast<int>(one) + 1) % 3);
  }
  // A plain copy needs only to be as fast, and another one an eighth faster.
  void judge() {
    const auto margin = rival_ == copy_method::plain ? std::chrono::nanoseconds(0) : best_time_ / 8;
    if (rival_time_ <= best_time_ - margin) best_ = rival_;
    rival_ = after(rival_) == best_ ? after(best_) : after(rival_);
    best_time_ = rival_time_ = unknown;
  }

  copy_method best_ = copy_method::plain;
  copy_method rival_ = copy_method::streaming;
  unsigned lap_ = 0;
  std::chrono::nanoseconds best_time_ = unknown, rival_time_ = unknown;
};

}  // namespace cordma::detail
