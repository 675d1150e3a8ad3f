#pragma once

#include <chrono>

#include <cordma/rpc.hpp>

#include "examples/kv/store.hpp"

namespace kv {

// Adds get, put and erase. A client that takes longer than `time_limit` to move a value fails.
void add_handlers(cordma::rpc::server& server, cordma::context& context, store& values,
                  std::chrono::milliseconds time_limit);

}  // namespace kv
