#pragma once

#include <cstdint>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Why a connection has ended, as one side tells the other where no device does.
enum class ending : std::uint64_t { not_yet, closed, access_denied, too_large, protocol_error };

ending ending_for(const error& fault);
// For any number that a peer gives.
error error_for(ending reason);

inline error forbidden_access() { return error_for(ending::access_denied); }

}  // namespace cordma::detail
