#pragma once

#include <cstddef>

#include <cordma/cordma.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace test {

// Calls of operator new on this thread so far.
std::size_t allocations();

// Counts a reactor's turns: it takes one or more each time that it wakes, and spins by taking them.
class turn_counter final : cordma::detail::poller {
 public:
  explicit turn_counter(cordma::reactor& loop) {
    cordma::detail::reactor_access::scheduler_of(loop)->add(*this);
  }

  std::size_t turns = 0;

 private:
  bool poll() override { return false; }
  void flush() override { ++turns; }
  bool wants_to_spin(cordma::detail::time_point) override { return false; }
  bool ready_to_sleep() override { return true; }
  void close() override { unlink(); }
};

}  // namespace test
