// The types and checks of writes, reads and atomics that all transports share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <cordma/lib/memory/remote_region.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

enum class one_sided_kind : std::uint64_t { write, read, fetch_add, compare_swap };

struct remote_place {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

inline remote_place place_in(const remote_region& remote, std::size_t offset = 0) {
  return {remote.address + offset, remote.key};
}

// The local memory of an atomic. It is borrowed until the request is finished.
struct atomic_operands {
  static atomic_operands& in(const slice& local) {
    return *reinterpret_cast<atomic_operands*>(local.bytes().data());
  }
  slice as_slice() { return slice_access::unregistered(std::as_bytes(std::span(this, 1))); }

  std::uint64_t operand;  // what to add, or to expect
  std::uint64_t desired = 0;
  std::uint64_t old_value = 0;  // set when it finishes
};

constexpr bool is_atomic(one_sided_kind kind) {
  return kind == one_sided_kind::fetch_add || kind == one_sided_kind::compare_swap;
}

constexpr rights rights_for(one_sided_kind kind) {
  if (is_atomic(kind)) return rights::atomic;
  return kind == one_sided_kind::write ? rights::write : rights::read;
}

inline bool is_aligned(const std::byte* place) {
  return reinterpret_cast<std::uintptr_t>(place) % sizeof(std::uint64_t) == 0;
}

// The place must be aligned. Returns the old value.
inline std::uint64_t apply_atomic(one_sided_kind kind, std::byte* place, std::uint64_t operand,
                                  std::uint64_t desired) {
  const std::atomic_ref target(*reinterpret_cast<std::uint64_t*>(place));
  if (kind == one_sided_kind::fetch_add) return target.fetch_add(operand);
  target.compare_exchange_strong(operand, desired);
  return operand;
}

// Whether `length` bytes at `address` lie within the `size` bytes at `start`.
constexpr bool lies_within(std::uint64_t address, std::uint64_t length, std::uint64_t start,
                           std::uint64_t size) {
  return address >= start && address - start <= size && length <= size - (address - start);
}

}  // namespace cordma::detail
