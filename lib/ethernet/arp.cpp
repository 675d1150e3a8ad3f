#include <cordma/lib/ethernet/arp.hpp>

namespace cordma::detail {
namespace {

constexpr std::uint16_t arp_request = 1, arp_reply = 2;
// Ethernet and IPv4, and the sizes of their addresses.
constexpr std::array<std::uint8_t, 6> arp_format{0, 1, 8, 0, 6, 4};

struct arp_party {
  mac_address mac;
  ipv4_address ip;
};

struct arp_message {
  ethernet_header ethernet;
  std::array<std::uint8_t, 6> format;
  boost::endian::big_uint16_t operation;
  arp_party sender, target;
};

arp_frame make_arp(const mac_address& destination, std::uint16_t operation, const arp_party& sender,
                   const arp_party& target) {
  const arp_message message{
      {destination, sender.mac, arp_type}, arp_format, operation, sender, target};
  arp_frame padded{};
  std::memcpy(padded.data(), &message, sizeof message);
  return padded;
}

}  // namespace

arp_frame arp_announcement(const mac_address& mac, const ipv4_address& ip) {
  return make_arp(broadcast_mac, arp_request, {mac, ip}, {{}, ip});
}

std::optional<arp_frame> arp_answer(std::span<const std::byte> frame, const mac_address& mac,
                                    const ipv4_address& ip) {
  const auto asked = take_header<arp_message>(frame);
  if (!asked || asked->ethernet.type != arp_type || asked->format != arp_format ||
      asked->operation != arp_request || asked->target.ip != ip) {
    return std::nullopt;
  }
  const bool is_announcement = asked->sender.ip == ip;
  if (is_announcement || is_group(asked->sender.mac)) return std::nullopt;
  return make_arp(asked->sender.mac, arp_reply, {mac, ip}, asked->sender);
}

}  // namespace cordma::detail
