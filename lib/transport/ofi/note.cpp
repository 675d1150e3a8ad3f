#include <algorithm>

#include <cordma/lib/address/endpoint.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/ofi/note.hpp>
#include <cordma/lib/transport/protocol_tag.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr protocol_tag tag{"cordmofi", "libfabric", note::version};
enum note_field : std::size_t { word_at = 10, size_at = 11, ticket_at = 12, rest_at = 16 };

std::size_t header_for(note::word says) {
  return says == note::word::hello ? note::hello_header : note::rejection_header;
}

error malformed_note() { return {errc::protocol_error, "the peer's handshake is malformed"}; }

}  // namespace

bool note::is_meant(std::span<const std::byte> bytes) { return tag.starts(bytes); }

result<note> note::read(std::span<const std::byte> bytes) {
  if (!is_meant(bytes)) {
    return error(errc::protocol_error, "the peer does not speak cordma's libfabric protocol");
  }
  if (auto same = tag.check_version(bytes); !same) return same.error();
  if (bytes.size() < hello_header) return malformed_note();
  note said{static_cast<word>(bytes[word_at])};
  const auto size = static_cast<std::size_t>(bytes[size_at]);
  const std::size_t header = header_for(said.says);
  if (said.says < word::hello || said.says > word::question || bytes.size() < header + size) {
    return malformed_note();
  }
  said.data = bytes.subspan(header, size);
  if (said.says != word::hello) {
    said.ticket = load_little<std::uint32_t>(&bytes[ticket_at]);
    said.rest = static_cast<std::uint8_t>(bytes[rest_at]);
  }
  const std::size_t most = said.says == word::hello ? max_connect_data : max_reject_data;
  if (size + said.rest > most) return malformed_note();
  return said;
}

std::vector<std::byte> note::write() const {
  std::vector<std::byte> bytes(header_for(says) + data.size());
  tag.write(bytes.data());
  bytes[word_at] = static_cast<std::byte>(says);
  bytes[size_at] = static_cast<std::byte>(data.size());
  if (says != word::hello) {
    store_little(&bytes[ticket_at], ticket);
    bytes[rest_at] = std::byte{rest};
  }
  std::ranges::copy(data, bytes.data() + header_for(says));
  return bytes;
}

}  // namespace cordma::detail::ofi
