// An event and a semaphore for the tasks of one reactor. These are used on its thread, and must
// outlive the start of their operations. Destroying one ends its waiters with `cancelled`.
#pragma once

#include <cstddef>
#include <memory>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {
namespace detail {

class wait_queue : immovable {
 protected:
  wait_queue(reactor& loop, void* self);
  ~wait_queue();

  std::shared_ptr<strand> strand_;
  const op_target target_;
  operation_queue waiters_;
};

}  // namespace detail

// A flag that tasks wait for, as when matching a reply to its waiter. It allocates nothing.
class event : detail::wait_queue {
 public:
  explicit event(reactor& loop) : wait_queue(loop, this) {}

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
  semaphore(reactor& loop, std::size_t count) : wait_queue(loop, this), count_(count) {}
  // Waiters that a release() was meant for still get their permits.
  ~semaphore();

  // First come, first served. Fails only when cancelled, and then takes nothing.
  op<void> acquire();
  void release();

 private:
  void start_acquire(detail::operation& started);
  void serve();
  std::size_t count_;
};

}  // namespace cordma
