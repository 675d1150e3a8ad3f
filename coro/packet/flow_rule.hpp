#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {

// ibv_destroy_flow has internal linkage, so it cannot be part of a type in a header.
int destroy_flow_rule(ibv_flow* flow);
using flow_rule = c_handle<ibv_flow, destroy_flow_rule>;  // It must go before its queue pair.

// Steers the frames that match to the queue pair, and away from the kernel. Null, with errno set,
// on failure.
flow_rule make_flow_rule(ibv_qp& pair, std::uint8_t port, const steering& rule);

}  // namespace cordma::detail
