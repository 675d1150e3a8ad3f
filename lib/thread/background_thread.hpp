#pragma once

#include <functional>
#include <thread>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Starts a thread that takes no signal meant for the program. An error names the purpose.
result<std::thread> start_background_thread(const char* purpose, std::function<void()> body);

}  // namespace cordma::detail
