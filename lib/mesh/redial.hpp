#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace cordma::detail {

// Decides whether a mesh calls a peer again, and when. A peer that shows signs of life is waited
// for; silence, which a busy peer and an absent one share, only for so long. It does no I/O.
class mesh_redial {
 public:
  using duration = std::chrono::milliseconds;

  // Why a call has led to no channel.
  enum class setback {
    final,        // Nothing there will become a mesh's channel.
    busy,         // It answered `later`, or has yet to fetch the calls before ours.
    overloaded,   // It is running, but had no room. That may pass, or be one of its limits.
    interrupted,  // The handshake broke off or ran out of time, as when either side stalls.
  };

  // So many times connect_timeout is the longest that a mesh waits with no sign of life.
  static constexpr int patience = 15;
  static duration longest_wait(duration connect_timeout) {
    return times(connect_timeout, patience);
  }

  explicit mesh_redial(duration connect_timeout) : connect_timeout_(connect_timeout) {}

  // How long the next call waits for the greeting. It doubles, so a peer whose turns are long gets
  // through, and the four waits add up to `patience`.
  duration greeting_limit() const { return times(connect_timeout_, 1 << interruptions_); }

  // The pause before the next call, or nothing if the sends must fail.
  std::optional<duration> pause_after(setback cause) {
    if (cause == setback::final) return std::nullopt;
    if (cause == setback::interrupted) {
      if (interruptions_ == most_interruptions) return std::nullopt;
      ++interruptions_;
    }
    const duration pause = std::clamp(paused_for_, shortest_pause, longest_pause);
    paused_for_ += pause;
    if (cause == setback::overloaded) {
      if (overloaded_for_ > longest_wait(connect_timeout_)) return std::nullopt;
      overloaded_for_ += pause;
    }
    return pause;
  }

  // After a channel has opened, or no send waits any more.
  void reset() { *this = mesh_redial(connect_timeout_); }

 private:
  static constexpr int most_interruptions = 3;
  static constexpr duration shortest_pause{10}, longest_pause{500};

  static duration times(duration span, int factor) {
    return span > duration::max() / factor ? duration::max() : span * factor;
  }

  duration connect_timeout_;
  duration paused_for_{0}, overloaded_for_{0};
  int interruptions_ = 0;
};

}  // namespace cordma::detail
