// Two ways to the entries in use, which both give them by port and then by index.
#pragma once

#include <infiniband/verbs.h>

#include <span>
#include <vector>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/inspection/port_attributes.hpp>

namespace cordma::detail {

// `unsupported` where the kernel or the provider lacks the call.
result<std::vector<gid_entry>> read_gids_at_once(ibv_context& context,
                                                 std::span<const port_attributes> ports);
result<std::vector<gid_entry>> read_gids_one_by_one(ibv_context& context,
                                                    std::span<const port_attributes> ports);

}  // namespace cordma::detail
