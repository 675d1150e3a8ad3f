#pragma once

#include <cstddef>
#include <utility>

#include <cordma/coro/connect/context.hpp>

namespace cordma {

// Equal buffers that share one registration, for the tasks of one reactor. Any thread may open or
// destroy it, which ends its waiters with `cancelled`. Its buffers may outlive it.
class buffer_pool {
 public:
  // Each buffer has the alignment of the options. Errors: those of context::allocate;
  // invalid_argument if the size or the count is 0.
  static result<buffer_pool> open(context& owner, std::size_t size, std::size_t count,
                                  memory_options options = {});

  buffer_pool() = default;  // Its operations fail with invalid_argument.

  // Waits for a free buffer, first come, first served, on the context's reactor. It holds what its
  // last user left in it. Destroying it, on any thread, ends its uses as for any buffer, and gives
  // it back. Fails only when cancelled, and then takes nothing.
  op<buffer> take();

 private:
  explicit buffer_pool(detail::state_handle state) : state_(std::move(state)) {}

  detail::state_handle state_;
};

}  // namespace cordma
