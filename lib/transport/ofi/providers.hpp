#pragma once

#include <optional>
#include <string_view>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

inline constexpr std::string_view scheme_prefix = "ofi+";

// Such as "ofi+tcp". It lives for ever.
std::string_view scheme_of(const fi_info& route);
socket_address peer_of(const fi_info& route);

// How that provider would do it. If it cannot for any address, the error is `unsupported`, and
// lists the providers that can. As with sockets, a peer that is a wildcard means this host.
result<info_handle> find_route_to_listen(std::string_view provider, const socket_address& local);
result<info_handle> find_route_to_peer(std::string_view provider,
                                       const std::optional<socket_address>& local,
                                       const socket_address& peer);

result<handle<fid_fabric>> open_fabric(const fi_info& route);

// How much connection data an endpoint carries. A provider cuts off the rest in silence.
result<std::size_t> cm_data_size(fid& endpoint);

}  // namespace cordma::detail::ofi
