#include <cordma/lib/ethernet/headers.hpp>
#include <cordma/lib/ethernet/udp_view.hpp>

namespace cordma {
namespace detail {
namespace {

bool has_right_checksum(std::span<const std::byte> header) {
  std::uint32_t sum = 0;
  while (const auto word = take_header<boost::endian::big_uint16_t>(header)) sum += *word;
  return sum % 0xffff == 0;  // In ones' complement, carries go round.
}

frame_status read_udp(const ipv4_header& ip, std::span<const std::byte> rest, udp_view& view) {
  const bool is_fragment = (ip.fragment & (more_fragments_bit | fragment_offset_bits)) != 0;
  const auto udp = take_header<udp_header>(rest);
  if (ip.protocol != udp_protocol || is_fragment || !udp || udp->length < sizeof *udp ||
      udp->length - sizeof *udp > rest.size()) {
    return frame_status::malformed;
  }
  view = {rest.first(udp->length - sizeof *udp), ip.source, ip.destination, udp->source_port,
          udp->destination_port};
  return frame_status::valid;
}

frame_status read_frame(std::span<const std::byte> rest, frame_layer depth, udp_view& view) {
  using enum frame_status;
  const auto ethernet = take_header<ethernet_header>(rest);
  if (!ethernet) return truncated;
  if (depth == frame_layer::ethernet) return valid;
  std::uint16_t type = ethernet->type;
  if (type == vlan_type) {
    const auto tag = take_header<vlan_tag>(rest);
    if (!tag) return truncated;
    type = tag->type;
  }
  if (type != ipv4_type) return malformed;

  const std::span<const std::byte> packet = rest;
  const auto ip = take_header<ipv4_header>(rest);
  if (!ip) return truncated;
  const std::size_t header_size = std::size_t{4} * (ip->version_and_words & 0xf);
  const std::size_t length = ip->length;
  if (ip->version_and_words >> 4 != 4 || header_size < sizeof *ip || length < header_size) {
    return malformed;
  }
  if (length > packet.size()) return truncated;
  if (!has_right_checksum(packet.first(header_size))) return malformed;
  if (depth == frame_layer::ipv4) return valid;
  return read_udp(*ip, packet.first(length).subspan(header_size), view);
}

}  // namespace

frame_status check_frame(std::span<const std::byte> frame, frame_layer depth) {
  udp_view unused{};
  return read_frame(frame, depth, unused);
}

}  // namespace detail

std::optional<udp_view> udp_view::from_frame(std::span<const std::byte> frame) {
  using namespace detail;
  udp_view view{};
  if (read_frame(frame, frame_layer::udp, view) != frame_status::valid) return std::nullopt;
  return view;
}

}  // namespace cordma
