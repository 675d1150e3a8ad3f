#pragma once

#include <atomic>
#include <cstdint>

#include <cordma/lib/base/pinned.hpp>

namespace cordma::detail {

// Tells whether an object still exists, like a weak_ptr, but a witness is made and checked with no
// atomic write. It reads a counter that is recycled and never freed.
class lifeline : pinned {
 public:
  class witness {
   public:
    witness() = default;  // of something that always lives
    bool alive() const {
      return counter_ == nullptr || counter_->load(std::memory_order_acquire) == expected_;
    }

   private:
    friend lifeline;
    const std::atomic<std::uint64_t>* counter_ = nullptr;
    std::uint64_t expected_ = 0;
  };

  lifeline();
  ~lifeline();

  witness watch() const { return witness_; }

 private:
  std::atomic<std::uint64_t>* counter_;
  witness witness_;
};

}  // namespace cordma::detail
