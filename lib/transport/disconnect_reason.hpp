#pragma once

#include <cstdint>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Why a connection has ended, as one side tells the other where no device does.
enum class disconnect_reason : std::uint64_t {
  not_yet,
  closed,
  access_denied,
  too_large,
  protocol_error
};

disconnect_reason reason_for(const error& fault);
// For any number that a peer gives.
error error_for(disconnect_reason reason);

inline error forbidden_access() { return error_for(disconnect_reason::access_denied); }

}  // namespace cordma::detail
