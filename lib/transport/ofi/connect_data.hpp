// What travels as libfabric's connection data. docs/libfabric.md gives the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail::ofi {

// A rejection's reason may not fit one note. The client then calls again, to ask for the rest.
struct connect_data {
  enum class type : std::uint8_t { hello = 1, rejection, continuation };

  static constexpr std::uint16_t version = 1;
  static constexpr std::size_t hello_header = 12;
  static constexpr std::size_t rejection_header = 17;

  static bool has_magic(std::span<const std::byte> bytes);
  // It refers to the bytes, which may be padded.
  static result<connect_data> read(std::span<const std::byte> bytes);
  std::vector<std::byte> write() const;

  type kind;
  std::span<const std::byte> data;
  std::uint32_t ticket = 0;  // names the reason
  std::uint8_t rest = 0;     // so many of its bytes follow `data`, or are asked for
};

}  // namespace cordma::detail::ofi
