#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

// The start of a protocol's first message, in every version: an 8-byte magic and a 16-bit version.
struct protocol_tag {
  static constexpr std::size_t size = 10;

  // Whether the message starts with the magic, whatever its version.
  bool starts(std::span<const std::byte> message) const {
    return message.size() >= size && std::memcmp(message.data(), magic.data(), magic.size()) == 0;
  }

  // Call it only if `starts` is true. The error names both versions.
  result<> check_version(std::span<const std::byte> message) const {
    const auto spoken = load_little<std::uint16_t>(&message[magic.size()]);
    if (spoken == version) return {};
    return error(errc::protocol_error,
                 text("the peer speaks version ", spoken, " of the ", name,
                      " protocol, and this side ", version, "; upgrade the older one"));
  }

  void write(std::byte* to) const {
    std::memcpy(to, magic.data(), magic.size());
    store_little(to + magic.size(), version);
  }

  std::string_view magic;
  std::string_view name;
  std::uint16_t version;
};

}  // namespace cordma::detail
