#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// How a protocol's first message starts, in every version: 8 letters, and the version in 16 bits.
struct protocol_tag {
  static constexpr std::size_t size = 10;

  // In any version.
  bool starts(std::span<const std::byte> message) const;
  // For a message that it starts. The error names both versions.
  result<> check_version(std::span<const std::byte> message) const;
  void write(std::byte* to) const;

  std::string_view magic;
  std::string_view name;
  std::uint16_t version;
};

}  // namespace cordma::detail
