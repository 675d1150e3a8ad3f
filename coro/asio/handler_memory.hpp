#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <new>

namespace cordma::detail {

// Room for the few handlers that a reactor has pending. Asio's own cache keeps only two blocks.
// Any thread may use it.
class handler_memory {
 public:
  template <class T>
  struct allocator {
    using value_type = T;

    explicit allocator(handler_memory& source) : memory(&source) {}
    template <class Other>
    allocator(const allocator<Other>& other) : memory(other.memory) {}

    T* allocate(std::size_t count) { return static_cast<T*>(memory->take(count * sizeof(T))); }
    void deallocate(T* block, std::size_t) { memory->give_back(block); }
    friend bool operator==(const allocator&, const allocator&) = default;

    handler_memory* memory;
  };

 private:
  struct slot {
    alignas(std::max_align_t) std::array<std::byte, 320> bytes;
    std::atomic<bool> taken = false;
  };

  void* take(std::size_t size) {
    for (slot& each : slots_) {
      if (size > each.bytes.size()) break;
      if (!each.taken.load(std::memory_order_relaxed) && !each.taken.exchange(true)) {
        return each.bytes.data();
      }
    }
    return ::operator new(size);
  }

  void give_back(void* block) {
    auto* own =
        std::ranges::find_if(slots_, [&](slot& each) { return each.bytes.data() == block; });
    if (own == slots_.end()) return ::operator delete(block);
    own->taken.store(false, std::memory_order_release);
  }

  std::array<slot, 32> slots_;
};

}  // namespace cordma::detail
