#pragma once

#include <cordma/lib/transport/shm/shm_transport.hpp>

namespace test {

// Drives a shm_transport with no reactor.
class hand_watcher final : public cordma::detail::watcher {
 public:
  cordma::result<subscription> watch(int, cordma::detail::callback action) override {
    look_at_sockets = action;
    return subscription(this, {0});
  }

  cordma::detail::timer_queue& timers() override { return timers_; }

  cordma::detail::callback look_at_sockets;

 private:
  void unwatch(std::uint64_t) override {}

  cordma::detail::timer_queue timers_;
};

}  // namespace test
