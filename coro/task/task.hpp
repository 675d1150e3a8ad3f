#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/op.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma {
namespace detail {

// Resumes `next` in place of `suspending`, and keeps the stack flat. Symmetric transfer would not:
// it is no tail call without optimisation or under a sanitizer.
void transfer_control(std::coroutine_handle<> suspending, std::coroutine_handle<> next);

[[noreturn]] void report_miscompiled_task();

// Learns that a task has ended, in place of an awaiting coroutine.
class task_observer {
 public:
  // May destroy the task. Returns the coroutine that runs next, if any.
  virtual std::coroutine_handle<> on_task_end() noexcept = 0;

 protected:
  ~task_observer() = default;
};

class promise_base {
  // GCC 12.2 can put a condition's value at the start of the frame, where a handle looks for the
  // function that resumes it. The promise is then not where the handle says.
  struct initial_awaiter : std::suspend_always {
    template <class Promise>
    void await_suspend(std::coroutine_handle<Promise> made) const noexcept {
      if (&made.promise() != owner) report_miscompiled_task();
    }
    const promise_base* owner;
  };

  struct final_awaiter : std::suspend_always {
    template <class Promise>
    void await_suspend(std::coroutine_handle<Promise> ended) noexcept {
      const promise_base& promise = ended.promise();
      transfer_control(ended, promise.observer ? promise.observer->on_task_end() : promise.caller);
    }
  };

 public:
  // Frames are reused.
  static void* operator new(std::size_t size);
  static void operator delete(void* frame, std::size_t size) noexcept;

  initial_awaiter initial_suspend() noexcept { return {{}, this}; }
  final_awaiter final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  const std::stop_token& get_stop_token() const { return relay_->share_token(); }
  stop_relay& relay() const { return *relay_; }

  // With no stops of its own it shares its parent's relay, as a parent outlives its child.
  void inherit(stop_relay& parents) {
    if (is_shielded || own_stop.token().stop_possible()) return inherit(parents.token());
    if (relay_ == nullptr) relay_ = &parents;
  }
  void inherit(const std::stop_token& token);

  any_stop_token own_stop;
  bool is_shielded = false;
  std::coroutine_handle<> caller;
  task_observer* observer = nullptr;
  std::exception_ptr exception;

 private:
  stop_relay* relay_ = nullptr;
  std::optional<stop_relay> own_relay_;
};

template <class T>
struct returns : promise_base {
  void return_value(T given) { value.emplace(std::move(given)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct returns<void> : promise_base {
  void return_void() noexcept {}
  void take() {}
};

struct task_access;

}  // namespace detail

// A lazy coroutine: it starts when awaited, in any coroutine type, or when given to a reactor. It
// passes its stop token on to all that it awaits. Exceptions propagate.
// Destroying a suspended task ends its pending operation at once, which may abort that connection.
template <class T = void>
class [[nodiscard]] task {
 public:
  struct promise_type : detail::returns<T> {
    task get_return_object() { return task(handle::from_promise(*this)); }
  };

  task(task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  task& operator=(task other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~task() {
    if (frame_) frame_.destroy();
  }

  // This token stops it too, besides the inherited one and any that were added before.
  task stop_on(std::stop_token token) && {
    promise().own_stop.add(token);
    return std::move(*this);
  }
  task stop_on(std::nullptr_t) && = delete;  // In place of stop_on({}), write shielded().
  // The token of whoever starts it does not stop it. Those given to stop_on() still do.
  task shielded() && {
    promise().is_shielded = true;
    return std::move(*this);
  }

  bool await_ready() const { return !frame_ || frame_.done(); }

  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> caller) {
    promise_type& own = frame_.promise();
    own.caller = caller;
    if constexpr (detail::has_stop_relay<Promise>) {
      own.inherit(caller.promise().relay());
    } else if constexpr (detail::has_stop_token<Promise>) {
      own.inherit(caller.promise().get_stop_token());
    } else {
      own.inherit(std::stop_token());
    }
    detail::transfer_control(caller, frame_);
  }

  T await_resume() {
    if (promise().exception) std::rethrow_exception(promise().exception);
    return promise().take();
  }

 private:
  friend detail::task_access;
  using handle = std::coroutine_handle<promise_type>;

  explicit task(handle frame) : frame_(frame) {}

  promise_type& promise() const {
    if (!frame_) throw failure({errc::invalid_argument, "the task was moved from"});
    return frame_.promise();
  }

  handle frame_;
};

// The token that stops the awaiting coroutine, to hand to work that it starts by other means. It
// never suspends, and with co_await it never fails. It takes no option and no Asio token.
inline op<std::stop_token> current_stop_token() {
  static constexpr detail::op_type type{"current_stop_token", nullptr};
  return {type, detail::target_ref()};
}

namespace detail {

struct task_access {
  // Runs it until it first suspends.
  static void start(task<>& work, auto& token_or_relay, task_observer& observer) {
    work.promise().observer = &observer;
    work.promise().inherit(token_or_relay);
    transfer_control(nullptr, work.frame_);
  }
  static std::exception_ptr exception_of(const task<>& work) { return work.promise().exception; }
  static void require_frame(const task<>& work) { work.promise(); }
};

// Stores the value of a task, for callers that handle only task<>.
template <class T>
task<> store_result(task<T> work, std::optional<T>& value) {
  value.emplace(co_await work);
}

}  // namespace detail
}  // namespace cordma
