#pragma once

#include <cstddef>

#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {

// A reactor on io_uring, for Linux 5.11 or later.
class uring_reactor : public reactor {
 public:
  // Throws failure where io_uring is refused; make_reactor() falls back instead.
  uring_reactor();

  // Readable when poll() has work: for embedding in another event loop.
  int native_handle();

  // Does what is ready, never blocks or spins, and returns how many continuations it ran.
  // An exception that escapes a spawned task leaves it.
  std::size_t poll();
};

}  // namespace cordma
