#pragma once

#include <algorithm>
#include <chrono>

#include <cordma/coro/core/scheduler.hpp>

#include "tests/support/harness.hpp"

namespace test {

// A second reactor, which takes its turns within those of the first, and can be kept from them. So
// its connections act like those of a process that gets SIGSTOP.
class stoppable_reactor {
 public:
  explicit stoppable_reactor(reactor& host) : host_(host), driver_(drive()) {}

  reactor& loop() { return loop_; }
  bool is_in_turn() { return detail::reactor_access::scheduler_of(loop_)->is_current(); }
  void stop_for(std::chrono::microseconds length) { pause_ = std::max(pause_, length); }

  // Its destructor would otherwise wait for peers on the host.
  task<> finish_closing() {
    return until(host_, [this] {
      return detail::reactor_access::scheduler_of(loop_)->closing_connections == 0;
    });
  }

 private:
  foreign drive() {
    for (;;) {
      must(co_await host_.readable(loop_.native_handle()));
      if (pause_ != 0us) must(co_await host_.sleep_for(std::exchange(pause_, 0us)));
      loop_.poll();
    }
  }

  reactor& host_;
  uring_reactor loop_;
  std::chrono::microseconds pause_{0};
  foreign driver_;
};

}  // namespace test
