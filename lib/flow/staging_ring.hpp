#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace cordma::detail {

// A ring allocator for the registered memory that sends are copied into. Parts are contiguous, and
// are freed in the order of allocation. A mark counts the bytes taken or skipped so far.
class staging_ring {
 public:
  static constexpr std::size_t alignment = 64;

  // The capacity must be a multiple of the alignment.
  explicit staging_ring(std::size_t capacity) : capacity_(capacity), limit_(capacity) {}

  // The part's offset, or nothing while there is no room. An empty ring has room for its capacity.
  std::optional<std::size_t> take(std::size_t size) {
    size = (size + alignment - 1) & ~(alignment - 1);
    if (taken_ + size > limit_ && !start_next_lap(size)) [[unlikely]] {
      return std::nullopt;
    }
    const std::size_t offset = taken_ - lap_start_;
    taken_ += size;
    return offset;
  }

  std::uint64_t mark() const { return taken_; }

  void give_back(std::uint64_t up_to_mark) {
    assert(up_to_mark <= taken_);
    returned_ = up_to_mark;
    // Starting over when empty also keeps a quiet connection on the same few cache lines.
    if (returned_ == taken_) lap_start_ = taken_;
    limit_ = std::min(lap_start_, returned_) + capacity_;
  }

 private:
  bool start_next_lap(std::size_t size) {
    if (lap_start_ + size > returned_) return false;
    taken_ = lap_start_ += capacity_;
    limit_ = returned_ + capacity_;
    return true;
  }

  std::size_t capacity_;
  std::uint64_t limit_;  // the end of the contiguous free space
  std::uint64_t lap_start_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t returned_ = 0;
};

}  // namespace cordma::detail
