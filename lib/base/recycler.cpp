#include <array>
#include <bit>
#include <new>
#include <utility>

#include <cordma/lib/base/recycler.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace cordma::detail {
namespace {

constexpr std::size_t smallest_recycled = 64;
constexpr std::size_t most_kept_of_a_size = std::size_t{1} << 20;  // in bytes

constexpr std::size_t size_class_of(std::size_t size) {
  return std::bit_width((size - (size != 0 ? 1 : 0)) / smallest_recycled);
}

struct spare_block {
  spare_block* next;
};
struct spare_list {
  spare_block* newest = nullptr;
  std::size_t room = 0;  // in bytes
};
// They have room only while their thread is set to free them as it ends.
constinit thread_local std::array<spare_list, size_class_of(largest_recycled) + 1> spare_lists;
constinit thread_local bool has_opened_spare_lists = false;

struct spare_list_owner {
  spare_list_owner() {
    for (spare_list& each : spare_lists) each.room = most_kept_of_a_size;
  }
  ~spare_list_owner() {
    for (spare_list& each : spare_lists) {
      while (each.newest != nullptr)
        ::operator delete(std::exchange(each.newest, each.newest->next));
      each.room = 0;
    }
  }
};

}  // namespace

void* take_recycled(std::size_t size) {
  if (size > largest_recycled) return ::operator new(size);
  const std::size_t size_class = size_class_of(size), whole = smallest_recycled << size_class;
  spare_list& spares = spare_lists[size_class];
  if (spares.newest == nullptr) [[unlikely]] {
    if (!std::exchange(has_opened_spare_lists, true)) thread_local const spare_list_owner owner;
    return ::operator new(whole);
  }
  spares.room += whole;
  ASAN_UNPOISON_MEMORY_REGION(spares.newest, size);
  return std::exchange(spares.newest, spares.newest->next);
}

void recycle(void* block, std::size_t size) noexcept {
  if (size > largest_recycled) return ::operator delete(block);
  const std::size_t size_class = size_class_of(size), whole = smallest_recycled << size_class;
  spare_list& spares = spare_lists[size_class];
  if (spares.room < whole) return ::operator delete(block);
  spares.room -= whole;
  spares.newest = ::new (block) spare_block{spares.newest};
  ASAN_POISON_MEMORY_REGION(spares.newest + 1, whole - sizeof(spare_block));
}

}  // namespace cordma::detail
