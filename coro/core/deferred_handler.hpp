#pragma once

#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// A state machine of the library's own that can ask to be run again. Used on the strand.
class deferred_handler : runnable {
 public:
  virtual void on_ready() = 0;

  // Has `on_ready` called soon, but not within this call.
  void notify(scheduler& sched) {
    if (!is_linked()) sched.enqueue(*this);
  }
  using runnable::leave_queue;

 protected:
  ~deferred_handler() = default;

 private:
  void resume() final { on_ready(); }
  void orphan() final { on_ready(); }
};

}  // namespace cordma::detail
