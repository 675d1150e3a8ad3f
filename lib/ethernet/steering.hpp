#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/ethernet/headers.hpp>
#include <cordma/lib/ethernet/udp_view.hpp>

namespace cordma {

// The destination of the frames that a port takes. The call that takes it copies the text.
struct packet_rule {
  // As "02:00:00:00:00:01". By default the interface's, or that of the multicast group `ip`.
  std::string_view mac = {};
  std::string_view ip = {};    // IPv4; by default any
  std::uint16_t udp_port = 0;  // 0: any, and not only UDP
};

namespace detail {

// A packet_rule that has been parsed and checked.
struct steering {
  static result<steering> from(const packet_rule& rule, const mac_address& interface_mac);

  // The innermost header that the rule looks at.
  frame_layer depth() const {
    if (udp_port != 0) return frame_layer::udp;
    return ip ? frame_layer::ipv4 : frame_layer::ethernet;
  }
  bool owns_address() const { return ip && !is_group(*ip) && !is_group(mac); }

  mac_address mac{};
  std::optional<ipv4_address> ip;
  std::uint16_t udp_port = 0;
};

std::string mac_text(const mac_address& mac);

}  // namespace detail
}  // namespace cordma
