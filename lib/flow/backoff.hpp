#pragma once

#include <algorithm>

namespace cordma::detail {

// Exponential backoff for an optional attempt, such as a brief spin. Each failure doubles the
// number of attempts that are skipped, and a success resets it.
class backoff {
 public:
  static constexpr unsigned most_passed = 256;

  bool should_try() {
    if (to_pass_ == 0) return true;
    --to_pass_;
    return false;
  }
  void note(bool won) { to_pass_ = penalty_ = won ? 0 : std::clamp(2 * penalty_, 1U, most_passed); }

 private:
  unsigned to_pass_ = 0;
  unsigned penalty_ = 0;
};

}  // namespace cordma::detail
