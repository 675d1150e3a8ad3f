#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace cordma {

// A UDP datagram inside an Ethernet frame, valid while the frame's bytes are.
struct udp_view {
  // Nothing, unless the frame holds a whole UDP datagram over IPv4, behind at most one VLAN tag.
  // It checks all lengths and the IPv4 header's checksum, but not UDP's, which covers the payload.
  static std::optional<udp_view> from_frame(std::span<const std::byte> frame);

  std::span<const std::byte> payload;
  std::array<std::uint8_t, 4> source_ip, destination_ip;
  std::uint16_t source_port, destination_port;
};

namespace detail {

enum class frame_layer { ethernet, ipv4, udp };
enum class frame_status { valid, truncated, malformed };

// Checks the frame's headers, from Ethernet up to `depth`.
frame_status check_frame(std::span<const std::byte> frame, frame_layer depth);

}  // namespace detail
}  // namespace cordma
