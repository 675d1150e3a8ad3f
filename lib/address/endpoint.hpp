#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/address/socket_address.hpp>

namespace cordma::detail {

// A resolved address: an IP address and port, or a shared-memory name.
struct endpoint {
  std::string to_string() const { return name.empty() ? ip.to_string() : name; }

  socket_address ip;
  std::string name;    // in place of `ip`: a name or a path on this host
  std::string scheme;  // as in the address
};

// Returns nothing if the host is a name, which needs `look_up`.
std::optional<endpoint> without_look_up(const address& where);

// Blocks for as long as the system's resolver takes. Never empty on success; IPv4 comes first.
result<std::vector<endpoint>> look_up(const address& where);

// The private data that InfiniBand and RoCE carry in each step of a handshake. Every transport
// keeps to it, so that a program that works on one works on all.
inline constexpr std::size_t max_connect_data = 56;
inline constexpr std::size_t max_accept_data = 196;
inline constexpr std::size_t max_reject_data = 148;

}  // namespace cordma::detail
