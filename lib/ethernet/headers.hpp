// Ethernet, IPv4 and UDP headers, as they are on the wire.
#pragma once

#include <boost/endian/arithmetic.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace cordma::detail {

using mac_address = std::array<std::uint8_t, 6>;
using ipv4_address = std::array<std::uint8_t, 4>;

inline constexpr mac_address broadcast_mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
inline constexpr std::uint16_t ipv4_type = 0x0800, arp_type = 0x0806, vlan_type = 0x8100;
inline constexpr std::uint8_t udp_protocol = 17;
inline constexpr std::uint16_t more_fragments_bit = 0x2000, fragment_offset_bits = 0x1fff;

inline bool is_group(const mac_address& mac) { return (mac[0] & 1) != 0; }
inline bool is_group(const ipv4_address& ip) { return ip[0] >> 4 == 0xe; }

struct ethernet_header {
  mac_address destination, source;
  boost::endian::big_uint16_t type;
};

struct vlan_tag {
  boost::endian::big_uint16_t control, type;
};

struct ipv4_header {
  std::uint8_t version_and_words, service;
  boost::endian::big_uint16_t length, id, fragment;
  std::uint8_t time_to_live, protocol;
  boost::endian::big_uint16_t checksum;
  ipv4_address source, destination;
};

struct udp_header {
  boost::endian::big_uint16_t source_port, destination_port, length, checksum;
};

// Removes a header from the front of the bytes, or returns nothing if they are too few.
template <class Header>
std::optional<Header> take_header(std::span<const std::byte>& bytes) {
  static_assert(alignof(Header) == 1, "so that it has no padding");
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes = bytes.subspan(sizeof header);
  return header;
}

}  // namespace cordma::detail
