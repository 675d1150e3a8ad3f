#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cordma::detail {

// Hands out contiguous parts of a fixed area, which come back in the order that they were taken.
class staging_ring {
 public:
  static constexpr std::size_t alignment = 64;

  // The capacity must be a multiple of the alignment.
  explicit staging_ring(std::size_t capacity) : capacity_(capacity) {}

  // The part's offset, or nothing while there is no room. An empty ring has room for its capacity.
  std::optional<std::size_t> take(std::size_t size) {
    size = (size + alignment - 1) & ~(alignment - 1);
    // Starting over when empty also keeps a quiet connection on the same few cache lines.
    if (taken_ == returned_) offset_ = 0;
    const bool wraps = size > capacity_ - offset_;
    const std::size_t cost = wraps ? capacity_ - offset_ + size : size;
    if (cost > capacity_ - (taken_ - returned_)) return std::nullopt;
    const std::size_t start = wraps ? 0 : offset_;
    offset_ = start + size;
    taken_ += cost;
    return start;
  }

  // Stands for all that has been taken so far.
  std::uint64_t mark() const { return taken_; }
  void give_back(std::uint64_t up_to_mark) { returned_ = up_to_mark; }

 private:
  std::size_t capacity_;
  std::size_t offset_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t returned_ = 0;
};

}  // namespace cordma::detail
