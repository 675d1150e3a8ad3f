#pragma once

#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail {

// Adds the transports that every context has. Only this names them, so that a change to one of them
// compiles nothing above the seam again.
void add_built_in_transports(transport_list& transports, watcher& reactor);

}  // namespace cordma::detail
