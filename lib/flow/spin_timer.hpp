#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include <cordma/lib/base/time.hpp>
#include <cordma/lib/flow/backoff.hpp>

namespace cordma::detail {

// Learns whether a spin pays. It does not if events are far apart, or if the peer needs our core.
class spin_history {
 public:
  static constexpr unsigned failures_forgiven = 2;
  static constexpr unsigned most_skipped = 1024;

  bool advises_a_spin() const { return to_skip_ == 0; }
  void record_success() { *this = {}; }
  void record_failure() {
    trusts_short_sleeps_ &= !std::exchange(follows_short_sleep_, false);
    if (failures_ < failures_forgiven) return void(++failures_);
    to_skip_ = penalty_ = std::clamp(4 * penalty_, 4U, most_skipped);
  }
  // A short sleep suggests that traffic has picked up. But on a shared core all sleeps are short,
  // so that sign is ignored once it has been wrong.
  void record_skipped_spin(bool sleep_was_short) {
    follows_short_sleep_ = sleep_was_short && trusts_short_sleeps_;
    to_skip_ = follows_short_sleep_ ? 0 : to_skip_ - 1;
  }

 private:
  unsigned failures_ = 0;
  unsigned penalty_ = 0;
  unsigned to_skip_ = 0;
  bool follows_short_sleep_ = false;
  bool trusts_short_sleeps_ = true;
};

// Decides how long to poll before sleeping: for the spin time after each activity, while that pays.
//
// The spin time does not run while a peer that we woke is still waking up. That can take longer
// than the spin, as in a busy virtual machine. Two ends that slept once would then sleep in every
// round.
class spin_timer {
 public:
  static constexpr std::chrono::microseconds longest_wake_up{500};

  explicit spin_timer(std::chrono::microseconds spin) : spin_(saturated(spin)) {}

  // Whether the next wait would begin with a spin.
  bool spins() const { return spin_.count() > 0 && history_[last_was_long_].advises_a_spin(); }
  void record_empty_poll() { has_polled_ = true; }
  void record_activity(time_point now) {
    if (wait_ != wait::none) end_wait(now);
    active_ = true;
  }
  // The peer's answer is expected after `delay`. If that is short, the spin time starts only then.
  void expect_event(time_point now, std::chrono::nanoseconds delay) {
    if (delay <= longest_wake_up) spin_start_ = std::max(spin_start_, now + delay);
  }

  // `is_peer_waking` is called only if there was no activity since the last call.
  bool wants_to_spin(time_point now, auto is_peer_waking) {
    if (std::exchange(active_, false)) {
      begin_wait(now);
    } else if (wait_ == wait::spinning) {
      follow_peer(now, is_peer_waking());
    }
    if (wait_ == wait::spinning && now - spin_start_ >= spin_) wait_ = wait::spun_in_vain;
    return wait_ == wait::spinning;
  }

  void record_sleep() { peer_ = peer::awake; }

 private:
  enum class wait { none, spinning, spun_in_vain, not_spinning };
  enum class peer { awake, awaited, given_up };

  void begin_wait(time_point now) {
    if (spin_.count() == 0) return;
    spin_start_ = std::max(spin_start_, now);
    wait_ = spins() ? wait::spinning : wait::not_spinning;
    has_polled_ = false;
  }

  // What the first poll finds proves nothing: a peer that we woke may have run in our place.
  void end_wait(time_point now) {
    spin_history& history = history_[last_was_long_];
    last_was_long_ = wait_ != wait::spinning && now - spin_start_ >= spin_;
    if (wait_ == wait::spinning && has_polled_) history.record_success();
    if (wait_ == wait::spun_in_vain) history.record_failure();
    if (wait_ == wait::not_spinning) history.record_skipped_spin(!last_was_long_);
    wait_ = wait::none;
  }

  void follow_peer(time_point now, bool peer_is_waking) {
    if (peer_is_waking && peer_ == peer::awake) {
      peer_ = waits_for_peer_.should_try() ? peer::awaited : peer::given_up;
      awaited_until_ = now + longest_wake_up;
    }
    if (peer_ == peer::awaited) {
      const bool in_time = now < awaited_until_;
      if (in_time) spin_start_ = std::max(spin_start_, now);
      // Back off after a failed wait: a peer that needs our core cannot run while we spin.
      if (!peer_is_waking || !in_time) waits_for_peer_.record(in_time);
      if (!in_time) peer_ = peer::given_up;
    }
    if (!peer_is_waking) peer_ = peer::awake;
  }

  std::chrono::nanoseconds spin_;
  time_point spin_start_, awaited_until_;
  // One for the waits after a short one, and one for those after a long one. A client that calls
  // now and then has the two kinds in turn.
  std::array<spin_history, 2> history_;
  backoff waits_for_peer_;
  wait wait_ = wait::none;
  peer peer_ = peer::awake;
  bool last_was_long_ = false;
  bool has_polled_ = false;
  bool active_ = false;
};

}  // namespace cordma::detail
