#include <cstring>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/protocol_tag.hpp>

namespace cordma::detail {

bool protocol_tag::starts(std::span<const std::byte> message) const {
  return message.size() >= size && std::memcmp(message.data(), magic.data(), magic.size()) == 0;
}

result<> protocol_tag::check_version(std::span<const std::byte> message) const {
  const auto spoken = load_little<std::uint16_t>(&message[magic.size()]);
  if (spoken == version) return {};
  return error(errc::protocol_error,
               text("the peer speaks version ", spoken, " of the ", name,
                    " protocol, and this side ", version, "; upgrade the older one"));
}

void protocol_tag::write(std::byte* to) const {
  std::memcpy(to, magic.data(), magic.size());
  store_little(to + magic.size(), version);
}

}  // namespace cordma::detail
