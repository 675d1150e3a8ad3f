#include <algorithm>

#include <cordma/lib/address/endpoint.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/ofi/connect_data.hpp>
#include <cordma/lib/transport/protocol_tag.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr protocol_tag tag{"cordmofi", "libfabric", connect_data::version};
enum connect_data_field : std::size_t { kind_at = 10, size_at = 11, ticket_at = 12, rest_at = 16 };

std::size_t header_for(connect_data::type kind) {
  return kind == connect_data::type::hello ? connect_data::hello_header
                                           : connect_data::rejection_header;
}

error malformed_handshake() { return {errc::protocol_error, "the peer's handshake is malformed"}; }

}  // namespace

bool connect_data::has_magic(std::span<const std::byte> bytes) { return tag.starts(bytes); }

result<connect_data> connect_data::read(std::span<const std::byte> bytes) {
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

std::vector<std::byte> connect_data::write() const {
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

}  // namespace cordma::detail::ofi
