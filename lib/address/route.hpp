#pragma once

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// An `unreachable` that names the kind of route, if this host's routing table forbids traffic to
// the peer; otherwise unset. It sends nothing and does not block.
error routing_refusal(const socket_address& peer);

// The address from which this host would reach the peer. It sends nothing either.
result<socket_address> source_address_for(const socket_address& peer);

}  // namespace cordma::detail
