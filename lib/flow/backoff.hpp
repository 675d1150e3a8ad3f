#pragma once

#include <algorithm>

namespace cordma::detail {

// Exponential backoff for an optional attempt, such as a brief spin. Each failure doubles the
// number of attempts that are skipped, and a success resets it.
class backoff {
 public:
  static constexpr unsigned most_skipped = 256;

  bool should_try() {
    if (to_skip_ == 0) return true;
    --to_skip_;
    return false;
  }
  void record(bool succeeded) {
    to_skip_ = penalty_ = succeeded ? 0 : std::clamp(2 * penalty_, 1U, most_skipped);
  }

 private:
  unsigned to_skip_ = 0;
  unsigned penalty_ = 0;
};

}  // namespace cordma::detail
