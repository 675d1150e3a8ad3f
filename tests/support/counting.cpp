#include "tests/support/counting.hpp"

#include <cstdlib>
#include <new>

namespace {

constinit thread_local std::size_t count = 0;

void* counted(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  ++count;
  return block;
}

}  // namespace

std::size_t test::allocations() { return count; }

void* operator new(std::size_t size) { return counted(std::malloc(size)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
// Where these are inlined, GCC warns of a `free` that follows a `new`.
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t) noexcept { std::free(block); }

// Asio gets its blocks through this. A sanitizer must keep its own, so those builds miss them.
#ifndef CORDMA_SANITIZED
extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++count;
  void* block = nullptr;
  return posix_memalign(&block, std::max(alignment, sizeof block), size) == 0 ? block : nullptr;
}
#endif
