#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// Heap memory that the connections of one strand take while they need it, so that an idle one holds
// none and a busy one allocates none. It must outlive what it gave out.
class buffer_cache : immovable {
 public:
  struct returner {
    void operator()(std::byte* bytes) const { cache->give_back(bytes, size); }

    buffer_cache* cache;
    std::size_t size;
  };
  using buffer = std::unique_ptr<std::byte, returner>;

  template <class T>
  struct allocator {
    using value_type = T;

    T* allocate(std::size_t count) {
      return reinterpret_cast<T*>(cache->take(count * sizeof(T)).release());
    }
    void deallocate(T* first, std::size_t count) {
      cache->give_back(reinterpret_cast<std::byte*>(first), count * sizeof(T));
    }
    friend bool operator==(const allocator&, const allocator&) = default;

    buffer_cache* cache;
  };

  static constexpr std::size_t most_kept = std::size_t{64} << 20;

  ~buffer_cache() {
    for (unsigned order = 0; order < unused_.size(); ++order) {
      while (unused_[order] != nullptr) ::operator delete(pop(order), alignment);
    }
  }

  // Null if the process is out of memory.
  buffer try_take(std::size_t size) {
    const unsigned order = order_of(size);
    void* const found = unused_[order] != nullptr
                            ? pop(order)
                            : ::operator new(std::size_t{1} << order, alignment, std::nothrow);
    return buffer(static_cast<std::byte*>(found), {this, size});
  }
  buffer take(std::size_t size) {
    buffer taken = try_take(size);
    if (!taken) throw std::bad_alloc();
    return taken;
  }

 private:
  struct unused {
    unused* next;
  };

  static constexpr std::align_val_t alignment{64};
  static unsigned order_of(std::size_t size) {
    return std::bit_width(std::max<std::size_t>(size, 128) - 1);
  }

  void* pop(unsigned order) {
    kept_ -= std::size_t{1} << order;
    return std::exchange(unused_[order], unused_[order]->next);
  }

  // Other sizes make room, so that a past burst does not push out the size that is in use.
  void give_back(std::byte* bytes, std::size_t size) {
    const unsigned order = order_of(size);
    const auto lacks_room = [&] { return kept_ + (std::size_t{1} << order) > most_kept; };
    for (unsigned other = unused_.size(); lacks_room() && size <= most_kept && other-- != 0;) {
      while (other != order && unused_[other] != nullptr && lacks_room()) {
        ::operator delete(pop(other), alignment);
      }
    }
    if (lacks_room()) return ::operator delete(bytes, alignment);
    kept_ += std::size_t{1} << order;
    unused_[order] = new (bytes) unused{unused_[order]};
  }

  std::array<unused*, 64> unused_{};
  std::size_t kept_ = 0;
};

}  // namespace cordma::detail
