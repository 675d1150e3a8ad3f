#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace kv {

// A limit that threads share. It must outlive its shares.
class quota {
  struct give_back {
    void operator()(quota* owner) const { owner->left_ += amount; }
    std::size_t amount;
  };

 public:
  using share = std::unique_ptr<quota, give_back>;

  explicit quota(std::size_t limit) : left_(limit) {}

  // Null if there is not that much left.
  share take(std::size_t amount) {
    for (std::size_t left = left_; left >= amount;) {
      if (left_.compare_exchange_weak(left, left - amount)) return {this, give_back{amount}};
    }
    return {nullptr, give_back{0}};
  }

 private:
  std::atomic<std::size_t> left_;
};

}  // namespace kv
