#pragma once

#include <chrono>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <memory>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma {

template <class T>
class op;

namespace detail {

template <class T>
[[gnu::always_inline]] inline op_plan&& plan_of(op<T>& unstarted) {
  return std::move(unstarted.plan_);
}

// Defined in <cordma/asio.hpp>, so that this header needs nothing of Asio.
template <class T, class Token>
struct asio_initiator;

template <class T>
class inner_operation;

// What a coroutine passes on to all that it awaits: a task's promise a relay, others a token.
template <class Promise>
concept has_stop_relay = requires(Promise& promise) {
  { promise.relay() } -> std::same_as<stop_relay&>;
};
template <class Promise>
concept has_stop_token = requires(Promise& promise) {
  { promise.get_stop_token() } -> std::convertible_to<std::stop_token>;
};

template <class T>
class awaiter : public operation_of<T> {
 public:
  [[gnu::always_inline]] explicit awaiter(op_plan&& plan) : operation_of<T>(std::move(plan)) {}
  // Only before it is awaited.
  awaiter(awaiter&& other) noexcept : awaiter(std::move(other.plan_)) {}
  [[gnu::always_inline]] ~awaiter() { this->retire(); }

  bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(std::coroutine_handle<Promise> caller) {
    if constexpr (std::same_as<T, std::stop_token>) {  // current_stop_token()
      std::stop_token token;
      if constexpr (has_stop_token<Promise>) token = caller.promise().get_stop_token();
      this->set_value(std::move(token));
      return false;
    } else if constexpr (has_stop_relay<Promise>) {
      stop_relay& inherited = caller.promise().relay();
      return this->await(caller, &inherited, [&] { return inherited.is_stopped(); });
    } else {
      if constexpr (has_stop_token<Promise>) this->inherit(caller.promise().get_stop_token());
      return this->await(caller, nullptr, std::false_type());
    }
  }

  [[gnu::always_inline]] result<T> await_resume() { return this->take_result(); }
};

}  // namespace detail

// A lazy operation: nothing happens until it is awaited, which gives a result<T> in any coroutine
// type. It is awaited on its reactor's thread, which a debug build checks; any thread may start it
// with an Asio token.
//
// A timeout, a deadline and a stop request all cancel it alike. Before it starts, or while it waits
// in software, it then ends with `timed_out` or `cancelled` and has no effect. What is complete
// gives its real result, but a message, a client or a permit is taken only when its waiter runs, so
// the loser of a race takes none. What was posted to a device ends with its real result, unless
// that takes longer than `cancel_grace`, which aborts the connection.
template <class T>
class [[nodiscard]] op {
 public:
  using awaiter = detail::awaiter<T>;

  // These two are the library's own, like the types that they take.
  [[gnu::always_inline]] explicit op(detail::op_plan&& plan) : plan_(std::move(plan)) {}
  template <class... Request>
  [[gnu::always_inline]] op(const detail::op_type& type, const detail::target_ref& target,
                            const Request&... request)
      : plan_(type, target, request...) {}

  op(op&&) noexcept = default;
  op& operator=(op&&) noexcept = default;
  [[gnu::always_inline]] ~op() = default;

  // Counts from the start. With zero, it does what it can without waiting.
  [[gnu::always_inline]] op timeout(std::chrono::nanoseconds limit) && {
    op limited(std::move(plan_));
    limited.plan_.add_timeout(limit);
    return limited;
  }
  template <class Rep, class Period>
  [[gnu::always_inline]] op timeout(std::chrono::duration<Rep, Period> limit) && {
    return std::move(*this).timeout(detail::saturated(limit));
  }
  op deadline(std::chrono::steady_clock::time_point limit) && {
    plan_.add_deadline(limit);
    return std::move(*this);
  }
  // This token stops it too, besides the inherited one and any that were added before.
  op stop_on(std::stop_token token) && {
    plan_.add_stop_token(token);
    return std::move(*this);
  }
  op stop_on(std::nullptr_t) && = delete;  // In place of stop_on({}), write shielded().
  // The awaiting coroutine's token does not stop it. Those given to stop_on() still do.
  op shielded() && {
    plan_.shield();
    return std::move(*this);
  }

  [[gnu::always_inline]] awaiter operator co_await() && { return awaiter(std::move(plan_)); }

  // With <cordma/asio.hpp>: starts it as an Asio operation with the signature void(result<T>).
  template <class Token>
  auto operator()(Token&& token) && -> typename detail::asio_initiator<T, Token>::return_type {
    return detail::asio_initiator<T, Token>::initiate(std::move(plan_), std::forward<Token>(token));
  }

 private:
  friend class send_op;
  friend detail::inner_operation<T>;
  friend detail::op_plan&& detail::plan_of<T>(op&);
  detail::op_plan plan_;
};

namespace detail {

// An operation that keeps its target alive. That has an op_target, `target`; if this names no
// strand, or there is no state, the operation fails.
template <class T, class State>
op<T> op_holding(const op_type& type, std::shared_ptr<State> state) {
  op_plan plan(type, state && state->target.owner != nullptr ? state->target : target_ref());
  plan.keep_alive(std::move(state));
  return op<T>(std::move(plan));
}

}  // namespace detail
}  // namespace cordma
