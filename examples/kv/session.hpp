#pragma once

#include <chrono>

#include <cordma/cordma.hpp>

#include "examples/kv/store.hpp"

namespace kv {

// Answers one client until it leaves. A stop ends it too, but only between requests.
// Throws if the connection fails, a request takes longer than `time_limit`, or none comes within
// `idle_limit`.
cordma::task<> run_session(cordma::context& context, cordma::connection& peer, store& values,
                           std::chrono::milliseconds time_limit,
                           std::chrono::milliseconds idle_limit);

}  // namespace kv
