// What both ends agree on for a one-sided operation, whichever of them carries it out.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <cordma/lib/memory/remote_region.hpp>

namespace cordma::detail {

enum class errand_kind : std::uint64_t { write, read, fetch_add, compare_swap };

constexpr bool is_atomic(errand_kind kind) {
  return kind == errand_kind::fetch_add || kind == errand_kind::compare_swap;
}

constexpr rights rights_for(errand_kind kind) {
  if (is_atomic(kind)) return rights::atomic;
  return kind == errand_kind::write ? rights::write : rights::read;
}

inline bool is_aligned(const std::byte* place) {
  return reinterpret_cast<std::uintptr_t>(place) % sizeof(std::uint64_t) == 0;
}

// The place must be aligned. Returns the old value.
inline std::uint64_t apply_atomic(errand_kind kind, std::byte* place, std::uint64_t operand,
                                  std::uint64_t desired) {
  const std::atomic_ref target(*reinterpret_cast<std::uint64_t*>(place));
  if (kind == errand_kind::fetch_add) return target.fetch_add(operand);
  target.compare_exchange_strong(operand, desired);
  return operand;
}

// Whether `length` bytes at `address` lie within the `size` bytes at `start`.
constexpr bool lies_within(std::uint64_t address, std::uint64_t length, std::uint64_t start,
                           std::uint64_t size) {
  return address >= start && address - start <= size && length <= size - (address - start);
}

}  // namespace cordma::detail
