#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include <cordma/lib/base/time.hpp>
#include <cordma/lib/flow/backoff.hpp>

namespace cordma::detail {

// Decides how long to poll before sleeping.
//
// The spin time does not run while a peer that we woke is still waking up. That can take longer
// than the spin, as in a busy virtual machine. Two ends that slept once would then sleep in every
// round.
class spin_timer {
 public:
  static constexpr std::chrono::microseconds longest_wake_up{500};

  explicit spin_timer(std::chrono::microseconds spin) : spin_(saturated(spin)) {}

  bool ever_spins() const { return spin_.count() > 0; }
  void record_activity() { active_ = true; }
  // The peer's answer is expected after `delay`. If that is short, the spin time starts only then.
  void expect_event(time_point now, std::chrono::nanoseconds delay) {
    if (delay <= longest_wake_up) last_activity_ = std::max(last_activity_, now + delay);
  }

  // `is_peer_waking` is called only if there was no activity since the last call.
  bool wants_to_spin(time_point now, auto is_peer_waking) {
    if (!ever_spins()) return false;
    if (!active_) follow_peer(now, is_peer_waking());
    if (std::exchange(active_, false)) last_activity_ = std::max(last_activity_, now);
    return now - last_activity_ < spin_;
  }

  void record_sleep() { state_ = peer::awake; }

 private:
  enum class peer { awake, awaited, given_up };

  void follow_peer(time_point now, bool peer_is_waking) {
    if (peer_is_waking && state_ == peer::awake) {
      state_ = backoff_.should_try() ? peer::awaited : peer::given_up;
      awaited_until_ = now + longest_wake_up;
    }
    if (state_ == peer::awaited) {
      const bool in_time = now < awaited_until_;
      active_ = in_time;
      // Back off after a failed wait: a peer that needs our core cannot run while we spin.
      if (!peer_is_waking || !in_time) backoff_.record(in_time);
      if (!in_time) state_ = peer::given_up;
    }
    if (!peer_is_waking) state_ = peer::awake;
  }

  std::chrono::nanoseconds spin_;
  time_point last_activity_, awaited_until_;
  peer state_ = peer::awake;
  backoff backoff_;
  bool active_ = false;
};

}  // namespace cordma::detail
