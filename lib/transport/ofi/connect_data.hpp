// The private data of fi_connect and fi_reject. docs/libfabric.md gives the bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/protocol_tag.hpp>

namespace cordma::detail::ofi {

// A rejection's reason may not fit the provider's limit. The client then connects again with a
// `continuation`, to fetch the rest.
struct connect_data {
  enum class type : std::uint8_t { hello = 1, rejection, continuation };

  static constexpr std::uint16_t version = 2;
  static constexpr std::size_t hello_header = 12;
  static constexpr std::size_t rejection_header = 17;

  static bool has_magic(std::span<const std::byte> bytes) { return tag.starts(bytes); }
  // The result points into the bytes, which may be padded.
  static result<connect_data> read(std::span<const std::byte> bytes) {
    if (!has_magic(bytes)) {
      return error(errc::protocol_error, "the peer does not speak cordma's libfabric protocol");
    }
    if (auto same = tag.check_version(bytes); !same) return same.error();
    if (bytes.size() < hello_header) return malformed_handshake();
    connect_data parsed{static_cast<type>(bytes[kind_at])};
    const auto size = static_cast<std::size_t>(bytes[size_at]);
    const std::size_t header = header_for(parsed.kind);
    if (parsed.kind < type::hello || parsed.kind > type::continuation ||
        bytes.size() < header + size) {
      return malformed_handshake();
    }
    parsed.data = bytes.subspan(header, size);
    if (parsed.kind != type::hello) {
      parsed.ticket = load_little<std::uint32_t>(&bytes[ticket_at]);
      parsed.rest = static_cast<std::uint8_t>(bytes[rest_at]);
    }
    const std::size_t most = parsed.kind == type::hello ? max_connect_data : max_reject_data;
    if (size + parsed.rest > most) return malformed_handshake();
    return parsed;
  }

  std::vector<std::byte> write() const {
    std::vector<std::byte> bytes(header_for(kind) + data.size());
    tag.write(bytes.data());
    bytes[kind_at] = static_cast<std::byte>(kind);
    bytes[size_at] = static_cast<std::byte>(data.size());
    if (kind != type::hello) {
      store_little(&bytes[ticket_at], ticket);
      bytes[rest_at] = std::byte{rest};
    }
    std::ranges::copy(data, bytes.data() + header_for(kind));
    return bytes;
  }

  type kind;
  std::span<const std::byte> data;
  std::uint32_t ticket = 0;  // identifies a long reason
  std::uint8_t rest = 0;     // the bytes of the reason that follow `data`, or are asked for

 private:
  static constexpr protocol_tag tag{"cordmofi", "libfabric", version};
  enum field : std::size_t { kind_at = 10, size_at = 11, ticket_at = 12, rest_at = 16 };

  static std::size_t header_for(type kind) {
    return kind == type::hello ? hello_header : rejection_header;
  }

  static error malformed_handshake() {
    return {errc::protocol_error, "the peer's handshake is malformed"};
  }
};

}  // namespace cordma::detail::ofi
