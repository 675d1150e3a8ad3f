#include <arpa/inet.h>

#include <charconv>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {
namespace {

std::optional<mac_address> read_mac(std::string_view given) {
  mac_address mac{};
  if (given.size() != 3 * mac.size() - 1) return std::nullopt;
  for (std::size_t index = 0; index < mac.size(); ++index) {
    const char* const digits = given.data() + 3 * index;
    if (index != 0 && digits[-1] != ':' && digits[-1] != '-') return std::nullopt;
    if (std::from_chars(digits, digits + 2, mac[index], 16).ptr != digits + 2) return std::nullopt;
  }
  return mac;
}

// RFC 1112.
mac_address mac_of_group(const ipv4_address& group) {
  return {0x01, 0x00, 0x5e, static_cast<std::uint8_t>(group[1] & 0x7f), group[2], group[3]};
}

}  // namespace

result<steering> steering::from(const packet_rule& rule, const mac_address& interface_mac) {
  steering made{.mac = interface_mac, .udp_port = rule.udp_port};
  if (!rule.ip.empty()) {
    ipv4_address& ip = made.ip.emplace();
    if (::inet_pton(AF_INET, std::string(rule.ip).c_str(), ip.data()) != 1 || ip[0] == 0) {
      return error(errc::invalid_argument,
                   text("ip is \"", rule.ip,
                        "\"; give an IPv4 address such as 192.0.2.7, or leave it out for any"));
    }
    if (is_group(ip)) made.mac = mac_of_group(ip);
    if (ip == ipv4_address{255, 255, 255, 255}) made.mac = broadcast_mac;
  }
  if (!rule.mac.empty()) {
    const auto mac = read_mac(rule.mac);
    if (!mac) {
      return error(errc::invalid_argument,
                   text("mac is \"", rule.mac, "\"; give one such as 02:00:00:00:00:01"));
    }
    made.mac = *mac;
  }
  return made;
}

std::string mac_text(const mac_address& mac) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string joined;
  for (const std::uint8_t each : mac) joined += {':', digits[each >> 4], digits[each & 0xf]};
  return joined.substr(1);
}

}  // namespace cordma::detail
