#pragma once

#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// A state machine of the library's own that can ask to be run again. Used on the strand.
class news_taker : runnable {
 public:
  virtual void on_news() = 0;

  // Has `on_news` called soon, but not within this call.
  void look_again(scheduler& home) {
    if (!is_linked()) home.enqueue(*this);
  }
  using runnable::leave_queue;

 protected:
  ~news_taker() = default;

 private:
  void resume() final { on_news(); }
  void orphan() final { on_news(); }
};

}  // namespace cordma::detail
