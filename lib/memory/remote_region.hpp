// The address, length and rkey that a one-sided operation targets, and the rights of an exposure.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/error/error.hpp>

namespace cordma {

enum class rights { read = 1, write = 2, atomic = 4 };

constexpr rights operator|(rights left, rights right) {
  return static_cast<rights>(static_cast<int>(left) | static_cast<int>(right));
}

// Memory that a peer has exposed. It is also what a plain verbs peer advertises.
struct remote_region {
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint64_t key = 0;

  // Empty if out of range.
  remote_region subregion(std::uint64_t offset, std::uint64_t size) const {
    if (offset > length || size > length - offset) return {};
    return {address + offset, size, key};
  }

  // The three fields, little-endian.
  std::array<std::byte, 24> to_bytes() const;
  // protocol_error unless there are exactly 24 bytes, and the region ends within 64 bits.
  static result<remote_region> from_bytes(std::span<const std::byte> bytes);

  friend bool operator==(const remote_region&, const remote_region&) = default;
};

namespace detail {

constexpr bool includes(rights granted, rights wanted) {
  return (static_cast<int>(granted) & static_cast<int>(wanted)) == static_cast<int>(wanted);
}

}  // namespace detail
}  // namespace cordma
