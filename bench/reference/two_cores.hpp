#pragma once

#include <functional>

namespace bench {

// Runs each in a thread of its own, pinned to the first two cores that this process may use, and
// rethrows what they throw. Each must end if the other fails.
void run_on_two_cores(const std::function<void()>& server, const std::function<void()>& client);

}  // namespace bench
