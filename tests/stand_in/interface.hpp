#pragma once

#include <cordma/lib/address/socket_address.hpp>

namespace stand_in {

using cordma::detail::socket_address;

// The device's address in that family, with port 0.
socket_address own_address(int family);

}  // namespace stand_in
