// An event and a semaphore for the tasks of one reactor. These are used on its thread, and must
// outlive the start of their operations. Destroying one ends its waiters with `cancelled`.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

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
  struct return_address;

 public:
  // Gives itself back when destroyed. It may outlive the semaphore.
  class permit {
   public:
    permit() = default;
    permit(permit&&) noexcept = default;
    permit& operator=(permit other) noexcept {
      owner_.swap(other.owner_);
      return *this;
    }
    ~permit();

   private:
    friend semaphore;
    explicit permit(std::shared_ptr<return_address> owner) : owner_(std::move(owner)) {}

    std::shared_ptr<return_address> owner_;
  };

  semaphore(reactor& loop, std::size_t count) : wait_queue(loop, this), count_(count) {}
  // Waiters that a release() was meant for still get their permits.
  ~semaphore();

  // First come, first served. Fails only when cancelled, and then takes nothing.
  op<void> acquire();
  void release();
  // As acquire(), in the same queue, but with no release() to remember.
  op<permit> hold();

 private:
  void start_acquire(detail::operation& started);
  void serve();
  void admit(detail::operation& first);

  std::size_t count_;
  std::shared_ptr<return_address> own_address_;  // from the first permit on
};

}  // namespace cordma
