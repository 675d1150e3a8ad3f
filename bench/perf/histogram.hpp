#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <vector>

namespace bench {

// Counts any number of times in 58 KiB, each to within 0.4%.
class histogram {
 public:
  void add(std::chrono::nanoseconds time) {
    const auto value = static_cast<std::uint64_t>(time.count());
    const std::uint64_t shift = std::bit_width(value >> (step_bits + 1));
    ++buckets_[(shift << step_bits) + (value >> shift)];
    ++count_;
    sum_ += value;
  }

  // In nanoseconds, and only once something was added. The mean is exact.
  double mean() const { return static_cast<double>(sum_) / static_cast<double>(count_); }
  double quantile(double share) const;

 private:
  static constexpr std::uint64_t step_bits = 7;  // 128 buckets for each power of two

  std::vector<std::uint64_t> buckets_ = std::vector<std::uint64_t>((65 - step_bits) << step_bits);
  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
};

}  // namespace bench
