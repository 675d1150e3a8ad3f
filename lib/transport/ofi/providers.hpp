// Chooses a libfabric provider with fi_getinfo. A route is the fi_info for one address.
#pragma once

#include <optional>
#include <string_view>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/transport/ofi/library.hpp>

namespace cordma::detail::ofi {

inline constexpr std::string_view scheme_prefix = "ofi+";

// A scheme such as "ofi+tcp". The text is never freed.
std::string_view scheme_of(const fi_info& route);
socket_address peer_of(const fi_info& route);

// These two find the provider's route. If the provider is unusable for every address, the error is
// `unsupported` and lists the usable ones. As with sockets, a wildcard peer means this host.
result<info_handle> find_route_to_listen(std::string_view provider, const socket_address& local);
result<info_handle> find_route_to_peer(std::string_view provider,
                                       const std::optional<socket_address>& local,
                                       const socket_address& peer);

result<handle<fid_fabric>> open_fabric(const fi_info& route);

// The most connection data that an endpoint carries. A provider silently cuts off the rest.
result<std::size_t> cm_data_size(fid& endpoint);

}  // namespace cordma::detail::ofi
