// Chooses a libfabric provider with fi_getinfo. A route is the fi_info for one local address.
#pragma once

#include <optional>
#include <string_view>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

inline constexpr std::string_view scheme_prefix = "ofi+";
// The longest libfabric message that cordma sends. Most providers send it with no rendezvous.
inline constexpr std::size_t packet_size = 16384;

// The same text, but it is never freed.
std::string_view lasting_scheme(std::string_view scheme);

// Whether the provider's endpoints have IP addresses.
bool uses_ip(const fi_info& route);

// If the provider is unusable, the error is `unsupported` and lists the usable ones.
result<info_handle> find_route(std::string_view scheme, const std::optional<socket_address>& local);

}  // namespace cordma::detail::ofi
