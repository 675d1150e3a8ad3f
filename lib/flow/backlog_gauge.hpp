#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace cordma::detail {

// Measures the unread messages of one connection on a shared receive queue (SRQ).
//
// The only way to slow a sender on an SRQ is to withhold buffers, which slows all other senders
// too. A reader that has fallen behind may withhold buffers as long as it keeps reading fast. Any
// other reader runs into the limit, which ends its connection.
class backlog_gauge {
 public:
  static constexpr std::size_t message_overhead = 128;
  static constexpr std::size_t least_allowance = std::size_t{1} << 20;
  static constexpr std::size_t headroom = std::size_t{16} << 20;
  static constexpr std::size_t limits_in_all = 4;
  static constexpr std::size_t fast_reads_per_tick = 10;

  // All the buffers can fill before withholding them has any effect.
  backlog_gauge(std::size_t message_size, std::uint32_t recv_depth, std::uint32_t buffers)
      : allowance_(std::max(least_allowance, recv_depth * cost_of(message_size))),
        limit_(allowance_ + buffers * cost_of(message_size) + headroom) {}

  // `in_all` is the unread total of all the queue's connections. When that is large, a slow reader
  // loses its headroom. Otherwise each further connection could take as much again.
  std::size_t limit(std::size_t in_all) const {
    return in_all > limits_in_all * limit_ && pace_ != pace::fast ? allowance_ : limit_;
  }
  std::size_t unread() const { return unread_; }
  std::size_t withheld() const { return withheld_; }

  void record_arrival(std::size_t size) {
    unread_ += cost_of(size);
    if (unread_ > allowance_ && pace_ == pace::fast) ++withheld_;
  }
  void record_read(std::size_t size) {
    unread_ -= cost_of(size);
    if (++reads_ >= fast_reads_per_tick || pace_ == pace::unknown) pace_ = pace::fast;
    if (withheld_ != 0) --withheld_;
    if (unread_ <= allowance_) withheld_ = 0;
  }
  // Call it at a steady rate while any buffer is withheld.
  void tick() {
    if (withheld_ == 0) return;
    if (reads_ < fast_reads_per_tick) stop_withholding();
    reads_ = 0;
  }
  void stop_withholding() {
    pace_ = pace::slow;
    withheld_ = 0;
  }

 private:
  enum class pace : std::uint8_t { unknown, fast, slow };

  static std::size_t cost_of(std::size_t size) { return size + message_overhead; }

  std::size_t allowance_;
  std::size_t limit_;
  std::size_t unread_ = 0;
  std::size_t withheld_ = 0;
  std::size_t reads_ = 0;  // since the last tick that judged the pace
  pace pace_ = pace::unknown;
};

}  // namespace cordma::detail
