#pragma once

#include <cordma/coro/connect/context.hpp>

namespace cordma {

// Makes ofi+PROVIDER:// addresses work in this context, and has a plain host:port use AWS EFA where
// both hosts have it and RDMA does not reach.
//
// Lifetime: it holds for the context's life. Calling it again changes nothing.
// Thread: any. The first call in a process loads libfabric, which can take 0.3 s, and then undoes
//   that library's changes to the signal handlers. So make it at start-up, while no other thread
//   sets one.
// Errors: unsupported if libfabric is not installed; invalid_argument if the context was moved
//   from.
result<> add_libfabric(context& owner);

namespace detail {
result<> add_libfabric(context_state& owner);
}

}  // namespace cordma
