#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/coro/connect/context.hpp>
#include <cordma/coro/core/op.hpp>
#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/task/task.hpp>
#include <cordma/coro/task/when.hpp>

namespace cordma {

struct reactor_thread_options {
  // The one CPU that the thread runs on, as the kernel numbers them. By default it is not pinned.
  std::optional<unsigned> cpu = {};
  context_options context = {};
};

// A reactor with a context, run by a thread of its own, which takes no signal meant for the
// program. Any number of threads may use it at once.
//
// It stops on request, or when an exception escapes a spawned task. As at the end of run(), the
// tasks are then stopped and awaited. After that all its listeners and connections close, each
// within its close_timeout; their operations give `cancelled`, and a spawned task never starts.
class reactor_thread {
 public:
  // Both throw failure: resource_limit; invalid_argument for a CPU that it may not run on.
  // This one runs a uring_reactor, and so throws `unsupported` where io_uring is refused.
  explicit reactor_thread(reactor_thread_options options = {});
  // Takes any reactor that run() can drive, such as make_reactor()'s.
  explicit reactor_thread(std::unique_ptr<cordma::reactor> loop,
                          reactor_thread_options options = {});
  reactor_thread(const reactor_thread&) = delete;
  reactor_thread& operator=(const reactor_thread&) = delete;

  // Stops it and waits, which ends each block_on() under way. It drops an exception that join()
  // would throw. On its own thread it does not wait.
  ~reactor_thread();

  // Both outlive its tasks. Connections, listeners and buffers may outlive them.
  cordma::reactor& reactor() const;
  cordma::context& context() const;

  // Runs the task on the reactor, and blocks until it has ended and is destroyed, so it may borrow
  // from the caller. Gives its value, or throws its exception, which harms no other task.
  // The token stops it, and so does the end of the thread, unless the task is shielded().
  // Throws failure, with the task not started: `cancelled` once the thread is stopping;
  // invalid_argument on its own thread, where it would wait for ever.
  template <class T>
  T block_on(task<T> work, std::stop_token token = {}) {
    if constexpr (std::is_void_v<T>) {
      run_and_wait(std::move(work), std::move(token)).value();
    } else {
      std::optional<T> value;
      block_on(detail::store_result(std::move(work), value), std::move(token));
      return std::move(*value);
    }
  }

  // The same for one operation of this reactor; those errors are then its result.
  template <class T>
  result<T> block_on(op<T> operation, std::stop_token token = {}) {
    std::optional<result<T>> outcome;
    const result<> ran =
        run_and_wait(detail::store_result(std::move(operation), outcome), std::move(token));
    if (!ran) return ran.error();
    return std::move(*outcome);
  }

  // Does not wait.
  void request_stop();
  // Waits until it has stopped and closed, and rethrows the exception that stopped it, if one did.
  // Throws failure (invalid_argument) on its own thread.
  void join();

 private:
  class state;

  result<> run_and_wait(task<> work, std::stop_token token);

  std::shared_ptr<state> state_;
};

}  // namespace cordma
