#pragma once

#include <coroutine>

namespace cordma::detail {

// Resumes `next` in place of `suspending`, and keeps the stack flat. Symmetric transfer would not:
// it is no tail call without optimisation or under a sanitizer.
void transfer_control(std::coroutine_handle<> suspending, std::coroutine_handle<> next);

}  // namespace cordma::detail
