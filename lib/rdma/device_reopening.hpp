// Opens a device again where the kernel refuses its descriptor. It accepts commands only from the
// credentials that opened one, and a fork or a change of user gives new ones. librdmacm opens each
// device once, and never again.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <string_view>
#include <vector>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Whether the kernel refuses this thread's commands on a descriptor of verbs or rdmacm.
bool is_stale(int fd);
// The error for a call that got EACCES on such a descriptor.
error stale_descriptor(std::string_view call);

// A context on the same device as a stale one, which this thread may use. It stays open until the
// device is removed.
result<std::shared_ptr<ibv_context>> reopen(ibv_context& stale);

// Reopens the id's context if that is stale, so that its queue pair is made on the new one. Gives
// the new one, or null.
result<std::shared_ptr<ibv_context>> reopen_if_stale(rdma_cm_id& id);

// Forgets what was reopened on the device of this context, which it does not read. Gives all
// contexts of that device, for comparison only.
std::vector<const ibv_context*> forget_reopened(const ibv_context* context);

}  // namespace cordma::detail
