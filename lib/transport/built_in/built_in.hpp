#pragma once

#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail {

// Adds the transports that every context has. Only this function names them, so a change to one of
// them recompiles nothing above the seam.
void add_built_in_transports(transport_list& transports, watcher& reactor);

// What to tell a client that none of these transports took to a plain address, if the program could
// add one that reaches more hosts; otherwise unset.
error missing_fallback(std::span<transport* const> tried);

}  // namespace cordma::detail
