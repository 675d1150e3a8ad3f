#pragma once

#include <initializer_list>
#include <utility>

#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {

// Turns signals into operations. While it lives it handles them, on whichever thread they arrive;
// then they get their earlier action back. Each set gets each signal. Any thread may open or
// destroy it, which ends its waiters with `cancelled`.
class signal_set {
 public:
  // Errors: invalid_argument for a signal that cannot be caught, or that reports a fault;
  // resource_limit beyond 64 sets.
  static result<signal_set> open(reactor& loop, std::initializer_list<int> signals);

  signal_set() = default;  // Its operations fail with invalid_argument.

  // The next signal, also one that came before the call. Repeats that nobody took count as one. It
  // runs on the reactor. Fails only when cancelled, and then takes nothing.
  op<int> next();

 private:
  explicit signal_set(detail::state_handle state) : state_(std::move(state)) {}

  detail::state_handle state_;
};

}  // namespace cordma
