#include <boost/endian/conversion.hpp>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/remote_region.hpp>

namespace cordma {

std::array<std::byte, 24> remote_region::to_bytes() const {
  std::array<std::byte, 24> bytes{};
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  boost::endian::store_little_u64(out, address);
  boost::endian::store_little_u64(out + 8, length);
  boost::endian::store_little_u64(out + 16, key);
  return bytes;
}

result<remote_region> remote_region::from_bytes(std::span<const std::byte> bytes) {
  if (bytes.size() != 24) {
    return error(errc::protocol_error,
                 detail::text("a remote_region has 24 bytes, not ", bytes.size()));
  }
  const auto* in = reinterpret_cast<const unsigned char*>(bytes.data());
  const remote_region region{boost::endian::load_little_u64(in),
                             boost::endian::load_little_u64(in + 8),
                             boost::endian::load_little_u64(in + 16)};
  if (region.address + region.length < region.address) {
    return error(errc::protocol_error, "the remote_region runs past the end of the address space");
  }
  return region;
}

}  // namespace cordma
