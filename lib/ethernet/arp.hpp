// ARP for one address: RFC 826, with the announcements of RFC 5227.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include <cordma/lib/ethernet/headers.hpp>

namespace cordma::detail {

using arp_frame = std::array<std::byte, 60>;  // the shortest that Ethernet has

arp_frame arp_announcement(const mac_address& mac, const ipv4_address& ip);
// Returns nothing unless the frame is another host's request for that address.
std::optional<arp_frame> arp_answer(std::span<const std::byte> frame, const mac_address& mac,
                                    const ipv4_address& ip);

}  // namespace cordma::detail
