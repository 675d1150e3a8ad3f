#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/task/task.hpp>

namespace cordma {
namespace detail {
class task_registry;
struct reactor_access;
}  // namespace detail

// An event loop for one thread at a time: a uring_reactor or an asio_reactor.
class reactor {
 public:
  reactor(const reactor&) = delete;
  reactor& operator=(const reactor&) = delete;

  // Destroys the tasks that it owns, which must be suspended on this reactor, and closes its
  // contexts, blocking for at most their close_timeout. An Asio handler that still waits is posted
  // with `cancelled`, or destroyed if no Asio executor is left to run it; a coroutine that others
  // own stays suspended, and may be destroyed later. Not while its run() is under way; but a
  // continuation that poll() or an io_context runs may destroy it, and its tasks then go when that
  // has returned, and must not use it in their destructors.
  virtual ~reactor();

  // Runs the loop on this thread until the task ends, then stops spawned tasks, and waits for them
  // and for closing connections. An exception from any of the tasks stops the others and is
  // rethrown. So is one from an Asio handler; if several throw, the rest leave the calls that run
  // the loop next, one each. It may be called again, but not from inside itself.
  template <class T>
  T run(task<T> main) {
    if constexpr (std::is_void_v<T>) {
      run_to_end(std::move(main));
    } else {
      std::optional<T> value;
      run_to_end(detail::store_result(std::move(main), value));
      return std::move(*value);
    }
  }

  // From any thread. The reactor owns the task, and starts it in its next turn. It is stopped by
  // the token and by the end of run(). An exception that escapes it leaves run().
  void spawn(task<> work, std::stop_token token = {});

  // From any thread: continues on the reactor's, after what is ready. Ignores an inherited stop.
  op<void> schedule();

  // Fails only when cancelled.
  op<void> sleep_for(std::chrono::nanoseconds delay);
  template <class Rep, class Period>
  op<void> sleep_for(std::chrono::duration<Rep, Period> delay) {
    return sleep_for(detail::saturated(delay));
  }

  // Ends when the descriptor is readable or has failed; it must stay open until then.
  // Errors: invalid_argument if it is not open. Cancelling has no effect on it.
  op<void> readable(int fd);

 private:
  friend class uring_reactor;
  friend class asio_reactor;
  friend detail::reactor_access;

  reactor();
  void run_to_end(task<> main);

  std::shared_ptr<detail::scheduler> scheduler_;
  std::shared_ptr<detail::task_registry> tasks_;
};

namespace detail {

struct reactor_access {
  static const std::shared_ptr<scheduler>& scheduler_of(reactor& loop) { return loop.scheduler_; }
};

}  // namespace detail
}  // namespace cordma
