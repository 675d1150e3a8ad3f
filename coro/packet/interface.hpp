// A network interface, and packet sockets on it.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/ethernet/headers.hpp>

namespace cordma::detail {

struct network_interface {
  // Fails unless the interface is Ethernet, and is up.
  static result<network_interface> find(std::string_view name);

  // sysfs may show another network namespace, where the name means another interface.
  bool is_described_by(const std::string& sysfs_folder) const;
  int numa_node() const;  // -1 if unknown
  std::size_t largest_untagged_frame() const { return mtu + sizeof(ethernet_header); }
  std::size_t largest_frame() const { return largest_untagged_frame() + sizeof(vlan_tag); }

  std::string name;
  int index = 0;
  std::size_t mtu = 0;
  mac_address mac{};
};

// The socket is non-blocking, and receives nothing until it is bound.
result<private_descriptor> open_packet_socket();
result<> bind_packet_socket(int socket, const network_interface& where, std::uint16_t type);

result<> set_option(int socket, int level, int option, const char* name, const auto& value) {
  if (::setsockopt(socket, level, option, &value, sizeof value) == 0) return {};
  const int number = errno;
  return from_errno(text("setsockopt(", name, ")"), number);
}

}  // namespace cordma::detail
