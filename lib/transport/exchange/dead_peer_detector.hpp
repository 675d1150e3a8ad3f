#pragma once

#include <algorithm>
#include <chrono>

namespace cordma::detail::ofi {

// Detects a dead link from periodic samples of TCP_INFO. The peer's kernel sends the
// acknowledgements, so a peer whose program is merely busy or stopped does not count as lost.
class dead_peer_detector {
 public:
  struct sample {
    std::chrono::milliseconds silence;  // since the last acknowledgement
    bool awaits_answer;
  };

  // The time between samples. A dead link shows within four of them. A keepalive below one second
  // is raised, because TCP needs that long to retransmit.
  static std::chrono::milliseconds interval_for(std::chrono::milliseconds keepalive) {
    return std::max(keepalive, std::chrono::milliseconds(1000)) / 5;
  }

  explicit dead_peer_detector(std::chrono::milliseconds keepalive)
      : interval_(interval_for(keepalive)) {}

  // After each sample that awaits no answer, the caller must send something.
  bool is_lost(sample now) {
    misses_ = now.awaits_answer && now.silence >= interval_ ? misses_ + 1 : 0;
    return misses_ >= 3;
  }

 private:
  std::chrono::milliseconds interval_;
  int misses_ = 0;
};

}  // namespace cordma::detail::ofi
