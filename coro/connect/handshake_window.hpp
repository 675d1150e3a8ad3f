#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include <cordma/lib/base/timer.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// Says how many handshakes a listener may run ahead of its accepts. A handshake costs memory, and
// hides its client from next_request(), so that is none until handshakes have held accepts up for
// `stall_time` in all. It is none again once the clients are served, or the program is the slow
// one.
class handshake_window : immovable {
 public:
  static constexpr std::chrono::milliseconds stall_time{50};

  // `on_stall` must call `widen`.
  handshake_window(timer_queue& timers, callback on_stall) : timers_(timers), stall_(on_stall) {}

  std::size_t size() const { return size_; }

  // `stalled` is the number of handshakes that are older than `stall_time`.
  void widen(std::size_t stalled) {
    size_ = std::min(for_round_trips + 2 * stalled, backlog);
    patience_ = stall_time;
  }

  void close() {
    stall_.cancel();
    size_ = 0;
    patience_ = stall_time;
  }

  // Whether an accept and a client both wait, and only the window keeps them apart.
  void set_held_up(bool is_held_up) {
    if (is_held_up == stall_.is_set()) return;
    if (is_held_up) {
      due_ = clock::now() + patience_;
      timers_.set(stall_, due_);
    } else {
      patience_ = due_ - clock::now();
      stall_.cancel();
    }
  }

  void on_last_accept_served() { idle_since_ = clock::now(); }
  void on_accept_started() {
    if (idle_since_ != never && clock::now() - idle_since_ > stall_time) close();
    idle_since_ = never;
  }

 private:
  // Enough to admit a full backlog within the default connect_timeout, at any round trip below
  // `stall_time`; and few enough to fit in the usual limit on locked memory.
  static constexpr std::size_t for_round_trips = 11;

  timer_queue& timers_;
  timer stall_;
  std::size_t size_ = 0;
  clock::duration patience_ = stall_time;  // what is left of `stall_time`
  time_point due_;
  time_point idle_since_ = never;
};

}  // namespace cordma::detail
