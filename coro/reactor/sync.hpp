// Waiting for one another on a reactor. These are used on its thread, and must outlive the start of
// their operations. Destroying one ends its waiters with `cancelled`.
#pragma once

#include <cstddef>
#include <memory>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {
namespace detail {

class wait_queue : immovable {
 protected:
  explicit wait_queue(reactor& loop) : scheduler_(reactor_access::scheduler_of(loop)) {}
  ~wait_queue();

  std::shared_ptr<scheduler> scheduler_;
  operation_list waiters_;
};

}  // namespace detail

// For matching a reply to its waiter. It allocates nothing.
class event : detail::wait_queue {
 public:
  explicit event(reactor& loop) : wait_queue(loop) {}

  // Lets all waiters go on, in the reactor's next turn, and later ones too until reset().
  void set();
  void reset();
  // Fails only when cancelled.
  op<void> wait();

 private:
  void start_wait(detail::operation& started);
  bool set_ = false;
};

class semaphore : detail::wait_queue {
 public:
  semaphore(reactor& loop, std::size_t count) : wait_queue(loop), count_(count) {}

  // First come, first served. Fails only when cancelled, and then takes nothing.
  op<void> acquire();
  void release();

 private:
  void start_acquire(detail::operation& started);
  std::size_t count_;
};

}  // namespace cordma
