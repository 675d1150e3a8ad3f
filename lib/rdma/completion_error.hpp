#pragma once

#include <infiniband/verbs.h>

#include <string_view>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// `request` names what was posted, since a failed entry's opcode means nothing.
error from_completion(const ibv_wc& entry, std::string_view request);

}  // namespace cordma::detail
