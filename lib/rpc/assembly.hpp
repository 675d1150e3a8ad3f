#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <utility>

#include <cordma/lib/base/recycler.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// A request or a reply that comes in parts.
class rpc_assembly {
 public:
  // False if there is no memory for it.
  bool begin(std::size_t size) {
    *this = {};
    try {
      if (size != 0) memory_ = recycled_bytes(size);
    } catch (const std::bad_alloc&) {
      return false;
    }
    return has_begun_ = true;
  }
  // False if the part is more than is missing.
  bool add(std::span<const std::byte> part) {
    if (!has_begun_ || part.size() > bytes().size() - filled_) return false;
    copy_bytes(part, bytes().data() + filled_);
    filled_ += part.size();
    return true;
  }

  bool is_whole() const { return has_begun_ && filled_ == bytes().size(); }
  std::span<std::byte> bytes() const { return memory_.bytes(); }
  recycled_bytes take() { return std::exchange(*this, {}).memory_; }

 private:
  recycled_bytes memory_;
  std::size_t filled_ = 0;
  bool has_begun_ = false;
};

}  // namespace cordma::detail
