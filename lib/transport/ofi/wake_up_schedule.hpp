#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include <cordma/lib/base/time.hpp>

namespace cordma::detail::ofi {

// Decides when one end of a connection polls its provider, and when it wakes the other end through
// their socket. EFA and shm have no descriptor to sleep on.
//
// A wake-up counts the packets so far. Its receiver polls until it has those, and for two periods
// at least. So a busy sender needs only one wake-up in each period.
class wake_up_schedule {
 public:
  static constexpr std::chrono::milliseconds period{10};
  // After such a pause the peer has stopped spinning, and a wake-up is quicker than its timer.
  static constexpr std::chrono::microseconds long_pause{100};

  // These two say whether to send a wake-up now, with the count `sent`. A provider may need the
  // peer to poll before it finishes a send.
  bool wakes_for_packet(time_point now) {
    ++sent_;
    const bool has_paused = now - std::exchange(last_packet_, now) >= long_pause;
    return (has_paused || is_due(now)) && announce(now);
  }
  bool wakes_again(time_point now, bool has_unfinished_sends) {
    return (announced_ != sent_ || has_unfinished_sends) && is_due(now) && announce(now);
  }
  std::uint64_t sent() const { return sent_; }

  void record_wake_up(time_point now, std::uint64_t count) {
    expected_ = count;
    polls_until_ = now + 2 * period;
  }
  bool awaits_packets(std::uint64_t received) const { return received < expected_; }
  bool may_rest(time_point now, std::uint64_t received) const {
    return announced_ == sent_ && !awaits_packets(received) && now >= polls_until_;
  }

 private:
  bool is_due(time_point now) const { return now - last_wake_up_ >= period; }
  bool announce(time_point now) {
    announced_ = sent_;
    last_wake_up_ = now;
    return true;
  }

  std::uint64_t sent_ = 0, announced_ = 0, expected_ = 0;
  time_point last_packet_, last_wake_up_, polls_until_;
};

}  // namespace cordma::detail::ofi
