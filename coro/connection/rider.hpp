#pragma once

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// A protocol that has taken a connection over, as that connection sees it. Used on the strand.
class rider : runnable, pinned {
 public:
  // Something may have arrived, finished, found room or ended. It may drop the connection.
  virtual void on_news() = 0;
  // The context is closing. It may drop the connection.
  virtual void close_in_background() = 0;
  // It must be done with that memory on return.
  virtual void let_go_of(const extent&) {}

  // Has `on_news` called soon, but not within this call.
  void look_again(scheduler& home) {
    if (!is_linked()) home.enqueue(*this);
  }
  using runnable::leave_queue;

 protected:
  ~rider() = default;

 private:
  void resume() final { on_news(); }
  void orphan() final { on_news(); }
};

}  // namespace cordma::detail
