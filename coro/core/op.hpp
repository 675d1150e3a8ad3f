#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <coroutine>
#include <cstdint>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma {

template <class T>
class op;

namespace detail {

// Defined in <cordma/asio.hpp>, so that this header needs nothing of Asio.
template <class T, class Token>
struct asio_initiator;

// The stop token of an awaiting coroutine, if its promise has `get_stop_token()`.
// One that comes by value is kept in `storage`, unless that holds a token already.
template <class Promise>
const std::stop_token* stop_token_of(std::coroutine_handle<Promise> caller,
                                     std::optional<std::stop_token>& storage) {
  if constexpr (requires(Promise& promise) {
                  { promise.get_stop_token() } -> std::same_as<const std::stop_token&>;
                }) {
    return &caller.promise().get_stop_token();
  } else if constexpr (requires(Promise& promise) {
                         { promise.get_stop_token() } -> std::convertible_to<std::stop_token>;
                       }) {
    if (!storage) storage = caller.promise().get_stop_token();
    return &*storage;
  } else {
    return nullptr;
  }
}

template <class T>
class awaiter final : operation_of<T> {
 public:
  explicit awaiter(operation_plan&& plan) : operation_of<T>(std::move(plan)) {}
  // Only before it is awaited.
  awaiter(awaiter&& other) noexcept : operation_of<T>(std::move(other.plan_)) {}
  ~awaiter() { this->retire(); }

  bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> caller) {
    caller_ = caller;
    operation_plan& plan = this->plan_;
    return !this->begin(plan.kind->inherits_stop ? stop_token_of(caller, plan.stop) : nullptr,
                        false);
  }

  result<T> await_resume() { return this->take_result(); }

 private:
  void resume() override {
    this->leave_scheduler();
    caller_.resume();
  }
  // The coroutine stays suspended for its owner to destroy: what it would go on to use is gone.
  void orphan() override { this->leave_scheduler(); }

  std::coroutine_handle<> caller_;
};

}  // namespace detail

// A lazy operation: nothing happens until it is awaited, which gives a result<T> in any coroutine
// type. Any thread may start it; a coroutine that had to wait goes on in the reactor's thread.
//
// A timeout, a deadline and a stop request all cancel it alike. Before it starts, or while it waits
// in software, it then ends with `timed_out` or `cancelled` and has no effect. A result that is
// there already wins. What was posted to a device ends with its real result, unless that takes
// longer than `cancel_grace`, which aborts the connection.
template <class T>
class [[nodiscard]] op {
 public:
  using awaiter = detail::awaiter<T>;

  explicit op(detail::operation_plan&& plan) : plan_(std::move(plan)) {}

  // Counts from the start. With zero, it does what it can without waiting.
  op timeout(std::chrono::nanoseconds limit) && {
    plan_.timeout = std::min(plan_.timeout, limit);
    return std::move(*this);
  }
  template <class Rep, class Period>
  op timeout(std::chrono::duration<Rep, Period> limit) && {
    return std::move(*this).timeout(detail::saturated(limit));
  }
  op deadline(std::chrono::steady_clock::time_point limit) && {
    plan_.deadline = std::min(plan_.deadline, limit);
    return std::move(*this);
  }
  // Replaces the inherited token, so stop_on({}) shields.
  op stop_on(std::stop_token token) && {
    plan_.stop = std::move(token);
    return std::move(*this);
  }

  awaiter operator co_await() && { return awaiter(std::move(plan_)); }

  // With <cordma/asio.hpp>: starts it as an Asio operation with the signature void(result<T>).
  template <class Token>
  auto operator()(Token&& token) && -> typename detail::asio_initiator<T, Token>::return_type {
    return detail::asio_initiator<T, Token>::initiate(std::move(plan_), std::forward<Token>(token));
  }

 private:
  friend class send_op;
  detail::operation_plan plan_;
};

class [[nodiscard]] send_op : public op<void> {
 public:
  using op::op;

  // The peer finds it in message::immediate(). It is in host byte order.
  op<void> with_immediate(std::uint32_t value) && {
    plan_.immediate = value;
    return op<void>(std::move(plan_));
  }
};

}  // namespace cordma
