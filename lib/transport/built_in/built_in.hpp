#pragma once

#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail {

// Adds the transports that every context has. Only this function names them, so a change to one of
// them recompiles nothing above the seam.
void add_built_in_transports(transport_list& transports, watcher& reactor);

}  // namespace cordma::detail
