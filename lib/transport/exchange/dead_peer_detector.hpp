#pragma once

#include <algorithm>
#include <chrono>

namespace cordma::detail::ofi {

// Tells a cut link from what TCP knows, at steady looks. The peer's kernel gives the answers, so a
// peer whose program is merely busy or stopped is not taken for lost.
class dead_peer_detector {
 public:
  struct sample {
    std::chrono::milliseconds silence;  // since the last acknowledgement
    bool awaits_answer;
  };

  // The verdict comes within four of these. Below a second TCP has no time to resend.
  static std::chrono::milliseconds interval_for(std::chrono::milliseconds keepalive) {
    return std::max(keepalive, std::chrono::milliseconds(1000)) / 5;
  }

  explicit dead_peer_detector(std::chrono::milliseconds keepalive)
      : interval_(interval_for(keepalive)) {}

  // After each look that finds no answer awaited, something must be sent.
  bool is_lost(sample now) {
    misses_ = now.awaits_answer && now.silence >= interval_ ? misses_ + 1 : 0;
    return misses_ >= 3;
  }

 private:
  std::chrono::milliseconds interval_;
  int misses_ = 0;
};

}  // namespace cordma::detail::ofi
