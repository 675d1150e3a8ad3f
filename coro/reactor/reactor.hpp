#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/task/task.hpp>
#include <cordma/coro/task/when.hpp>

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

  // These end when the descriptor is ready or has failed; it must stay open until then.
  // Errors: invalid_argument if it is not open. Cancelling has no effect on it.
  op<void> readable(int fd);
  op<void> writable(int fd);

  // These move all the bytes, or stop at the end of the file, and give their number. The descriptor
  // and the memory stay valid until they resume. They use io_uring, or threads where that is
  // refused. Cancelled, one ends once the kernel is done with the piece that it has, and may have
  // moved a part; destroying it blocks for that long. Errors: those of pread, pwrite and fsync, as
  // invalid_argument, access_denied, resource_limit or device_error.
  op<std::size_t> read_at(int fd, std::span<std::byte> into, std::uint64_t offset);
  op<std::size_t> write_at(int fd, std::span<const std::byte> from, std::uint64_t offset);
  op<void> sync(int fd);

  // Calls the function on a bounded pool of threads, and goes on here with its value or exception.
  // No stop ends it, so give a long one a token. Destroying the task blocks until a call that has
  // begun is over. Throws failure (resource_limit) if no thread can be started.
  template <class Function>
  task<std::invoke_result_t<Function>> offload(Function work) {
    using value_type = std::invoke_result_t<Function>;
    std::optional<std::conditional_t<std::is_void_v<value_type>, bool, value_type>> value;
    std::exception_ptr thrown;
    auto call = [&] {
      try {
        if constexpr (std::is_void_v<value_type>) {
          std::move(work)();
        } else {
          value.emplace(std::move(work)());
        }
      } catch (...) {
        thrown = std::current_exception();
      }
    };
    const result<> called =
        co_await call_on_pool(detail::callback::to<&decltype(call)::operator()>(&call));
    called.value();
    if (thrown) std::rethrow_exception(thrown);
    if constexpr (!std::is_void_v<value_type>) co_return std::move(*value);
  }

  // Gives the task's value. When the time is up it stops the task, waits for it, and gives
  // timed_out. Exceptions pass through, but for a `cancelled` failure after that.
  template <class T>
  task<result<T>> with_timeout(task<T> work, std::chrono::nanoseconds limit) {
    std::optional<detail::outcome_of<task<T>>> value;
    const bool is_in_time =
        co_await ends_within(detail::store_result(std::move(work), value), limit);
    if (!is_in_time) co_return detail::error_access::during("with_timeout", errc::timed_out);
    if constexpr (std::is_void_v<T>) {
      co_return result<>();
    } else {
      co_return result<T>(boost::system::in_place_value, std::move(*value));
    }
  }

 private:
  friend class uring_reactor;
  friend class asio_reactor;
  friend detail::reactor_access;

  reactor();
  void run_to_end(task<> main);
  op<void> call_on_pool(detail::callback work);
  task<bool> ends_within(task<> work, std::chrono::nanoseconds limit);

  std::shared_ptr<detail::scheduler> scheduler_;
  std::shared_ptr<detail::task_registry> tasks_;
};

namespace detail {

// As reactor::schedule and reactor::spawn. If the reactor is gone, the second drops the task.
op<void> schedule_on(scheduler& owner);
void spawn_on(scheduler& owner, task<> work, std::stop_token token = {});

struct reactor_access {
  static const std::shared_ptr<scheduler>& scheduler_of(reactor& loop) { return loop.scheduler_; }
};

}  // namespace detail
}  // namespace cordma
