#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>

namespace cordma::detail {

// Counts the slots of a send queue, and decides which requests ask for a completion entry.
// Requests are numbered from 1. A slot is free only once an entry at or after it has been polled,
// so the last request of each post must be signalled, besides those that are named here.
class send_window {
 public:
  static constexpr std::uint32_t longest_unsignalled_run = 32;
  // An awaited request waits behind at most this many bytes for its completion.
  static constexpr std::size_t awaited_bytes = std::size_t{256} << 10;

  struct request {
    std::size_t bytes = 0;
    bool staged = false;         // holds staging memory until it completes
    bool needs_receive = false;  // can stall for as long as the peer does not read
  };

  send_window(std::uint32_t depth, std::size_t staging_capacity)
      : depth_(depth),
        run_limit_(std::clamp(depth / 2, 1U, longest_unsignalled_run)),
        staged_limit_(staging_capacity / 2),
        open_until_(depth) {}

  // A full queue reports no room until a quarter is free, so that posts remain long chains.
  bool has_room() const { return added_ != open_until_; }
  bool idle() const { return added_ == completed_; }
  std::uint64_t added() const { return added_; }
  std::uint64_t signalled() const { return signalled_; }
  std::uint64_t completed() const { return completed_; }

  // Whether the request added last must be signalled before `next` is put behind it.
  // `awaited` is the highest number that somebody waits for.
  bool must_signal_before(const request& next, std::uint64_t awaited) const {
    if (added_ >= signal_at_) return true;
    return awaited > signalled_ && (next.needs_receive || run_bytes_ + next.bytes > awaited_bytes);
  }
  // Fast checks that there is room, and that no earlier request must be signalled first.
  bool is_clear_for_send(std::uint64_t awaited) const {
    return added_ < clear_until_ && awaited <= signalled_;
  }
  bool is_clear_for_write(std::size_t bytes) const {
    return added_ < clear_until_ && run_bytes_ + bytes <= awaited_bytes;
  }

  void add(const request& next) {
    assert(has_room());
    ++added_;
    run_bytes_ += next.bytes;
    if (!next.staged) return;
    run_staged_ += next.bytes;
    if (run_staged_ >= staged_limit_) signal_at(added_);
  }

  void signal_last() {
    signalled_ = added_;
    run_bytes_ = run_staged_ = 0;
    signal_at(added_ + run_limit_);
  }

  void complete_through(std::uint64_t number) {
    assert(completed_ <= number && number <= added_);
    completed_ = number;
    if (has_room() || added_ - completed_ <= depth_ - std::max(depth_ / 4, 1U)) {
      open_until_ = completed_ + depth_;
      signal_at(signal_at_);
    }
  }

 private:
  void signal_at(std::uint64_t number) {
    signal_at_ = number;
    clear_until_ = std::min(signal_at_, open_until_);
  }

  std::uint32_t depth_;
  std::uint64_t run_limit_;
  std::size_t staged_limit_;
  std::uint64_t open_until_;
  std::uint64_t signal_at_ = run_limit_;
  std::uint64_t clear_until_ = run_limit_;
  std::uint64_t added_ = 0;
  std::uint64_t signalled_ = 0;
  std::uint64_t completed_ = 0;
  std::size_t run_bytes_ = 0;
  std::size_t run_staged_ = 0;
};

}  // namespace cordma::detail
