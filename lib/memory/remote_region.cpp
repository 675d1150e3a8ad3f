#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/remote_region.hpp>

namespace cordma {

std::array<std::byte, 24> remote_region::to_bytes() const {
  std::array<std::byte, 24> bytes{};
  detail::store_little(&bytes[0], address);
  detail::store_little(&bytes[8], length);
  detail::store_little(&bytes[16], key);
  return bytes;
}

result<remote_region> remote_region::from_bytes(std::span<const std::byte> bytes) {
  if (bytes.size() != 24) {
    return error(errc::protocol_error,
                 detail::text("a remote_region has 24 bytes, not ", bytes.size()));
  }
  const remote_region region{detail::load_little<std::uint64_t>(&bytes[0]),
                             detail::load_little<std::uint64_t>(&bytes[8]),
                             detail::load_little<std::uint64_t>(&bytes[16])};
  if (region.address + region.length < region.address) {
    return error(errc::protocol_error, "the remote_region runs past the end of the address space");
  }
  return region;
}

}  // namespace cordma
