// Posts send requests through the extended calls, ibv_wr_*.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include <cordma/lib/rdma/device_traits.hpp>

namespace cordma::detail {

// The send_ops_flags of a queue pair that takes all of our requests on such a device.
std::uint64_t extended_operations_of(const device_traits& traits);

// As ibv_post_send, but a failure posts none of the chain. An inline request has one entry.
int post_extended(ibv_qp_ex& pair, const ibv_send_wr& chain);

}  // namespace cordma::detail
