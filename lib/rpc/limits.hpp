// The bounds of the RPC protocol, and the decisions that follow from them. None does any I/O.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace cordma::detail {

inline constexpr std::size_t longest_method_name = 255;
inline constexpr std::size_t longest_failure_text = 1024;
inline constexpr std::size_t smallest_rpc_frame = 512;
// Both are for one connection.
inline constexpr std::size_t most_open_calls = 16384;
inline constexpr std::size_t most_open_transfers = 128;
// A larger request waits at the client until the server says `proceed`.
inline constexpr std::size_t largest_eager_request = std::size_t{64} << 10;
// So that those which wait for it take at most half of the window.
inline constexpr std::size_t most_open_large_calls = 1024;

// Bounds the calls that a client has sent and the server has not admitted. Other records need no
// room in it, so a cancellation always gets through. Each side keeps one.
class call_window {
 public:
  static constexpr std::size_t size = std::size_t{512} << 10;

  static constexpr std::size_t cost_of(std::uint64_t request_size) {
    constexpr std::size_t bookkeeping = 256;
    return bookkeeping + (request_size <= largest_eager_request ? request_size : 0);
  }

  bool try_take(std::size_t cost) {
    if (taken_ + cost > announced_ + size) return false;
    taken_ += cost;
    return true;
  }

  // The client's: for a call that was never sent, and for the server's announcement.
  void take_back(std::size_t cost) { taken_ -= cost; }
  bool accept(std::uint64_t released) {
    if (released < announced_ || released > taken_) return false;
    announced_ = released;
    return true;
  }

  // The server's. What it keeps unannounced leaves room for the costliest call.
  void release(std::size_t cost) { released_ += cost; }
  bool must_announce() const { return released_ - announced_ >= size / 4; }
  std::uint64_t released() const { return released_; }
  void record_announcement() { announced_ = released_; }

 private:
  std::uint64_t taken_ = 0, released_ = 0, announced_ = 0;
};

// Whether a client with so many calls in progress gets one more of the free places. Each can hold
// only four fifths of what the others leave, so a few greedy ones still leave room for a newcomer.
constexpr bool may_take_a_place(std::size_t own, std::size_t free) {
  return free != 0 && own <= 4 * (free - 1);
}

// The least time from one attempt to connect to the next.
class reconnect_backoff {
 public:
  // The random part keeps the clients of a server that has restarted from coming back in step.
  std::chrono::microseconds next_delay(std::uint64_t random) {
    delay_ = std::clamp(2 * delay_, shortest, longest);
    return delay_ - std::chrono::microseconds(random % (delay_.count() / 2));
  }
  // The server has answered a call.
  void reset() { delay_ = {}; }

 private:
  static constexpr std::chrono::microseconds shortest{10'000}, longest{1'000'000};
  std::chrono::microseconds delay_{};
};

}  // namespace cordma::detail
