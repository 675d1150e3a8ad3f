#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// Reads a row of slices as one run of bytes, from front to back.
class gather_cursor {
 public:
  void rewind() { index_ = start_ = 0; }

  // Valid until the next call. It copies only a range that lies in several slices.
  std::span<const std::byte> range(std::span<const slice> parts, std::size_t offset,
                                   std::size_t size) {
    if (size == 0) return {};
    while (offset >= start_ + parts[index_].size()) start_ += parts[index_++].size();
    const auto first = parts[index_].bytes().subspan(offset - start_);
    if (size <= first.size()) return first.first(size);
    joined_.assign(first.begin(), first.end());
    for (std::size_t next = index_ + 1; joined_.size() < size; ++next) {
      const auto more =
          parts[next].bytes().first(std::min(parts[next].size(), size - joined_.size()));
      joined_.insert(joined_.end(), more.begin(), more.end());
    }
    return joined_;
  }

 private:
  std::size_t index_ = 0, start_ = 0;  // of the slice in which the last range began
  std::vector<std::byte> joined_;
};

}  // namespace cordma::detail
