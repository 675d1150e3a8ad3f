#pragma once

#include <atomic>
#include <cstdint>

#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// Tells whether an object still exists, like a weak_ptr, but a ref is made and checked with no
// atomic write. It reads a counter that is recycled and never freed.
class liveness : immovable {
 public:
  class ref {
   public:
    ref() = default;  // of something that always lives
    bool alive() const { return counter_->load(std::memory_order_acquire) == expected_; }

    // Makes it a ref of nothing, which is not alive.
    constexpr void clear() { expected_ = nothing; }
    bool is_empty() const { return expected_ == nothing; }

   private:
    friend liveness;
    static constexpr std::uint64_t nothing = ~std::uint64_t{0};
    static constexpr std::atomic<std::uint64_t> unchanging = 0;

    const std::atomic<std::uint64_t>* counter_ = &unchanging;
    std::uint64_t expected_ = 0;
  };

  liveness();
  ~liveness();

  ref watch() const { return ref_; }

 private:
  std::atomic<std::uint64_t>* counter_;
  ref ref_;
};

}  // namespace cordma::detail
