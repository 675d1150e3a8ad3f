#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <coroutine>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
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

template <class T>
class inner_operation;

// What a coroutine passes on to all that it awaits: a task's promise a relay, others a token.
template <class Promise>
concept has_stop_relay = requires(Promise& promise) {
  { promise.relay() } -> std::same_as<stop_relay*>;
};
template <class Promise>
concept has_stop_token = requires(Promise& promise) {
  { promise.get_stop_token() } -> std::convertible_to<std::stop_token>;
};

template <class T>
class awaited_operation final : public operation_of<T> {
 public:
  awaited_operation(operation_plan& plan, std::coroutine_handle<> caller)
      : operation_of<T>(plan), caller_(caller) {}
  ~awaited_operation() { this->retire(); }

  using operation::begin, operation::begin_plainly, operation_of<T>::take_result;

 private:
  void resume() override {
    this->leave_scheduler();
    caller_.resume();
  }
  // The coroutine stays suspended for its owner to destroy: what it would go on to use is gone.
  void orphan() override { this->leave_scheduler(); }

  std::coroutine_handle<> caller_;
};

// A short cut spares a plan with no extras becoming an operation. Its `attempt` does all that the
// kind's `start` would, and gives an `outcome` for `result_of`; or does nothing, and gives false.
struct no_short_cut {
  using outcome = bool;
  static bool serves(const operation_kind&) { return false; }
  static bool attempt(const operation_kind&, const operation_plan&) { return false; }
};

template <class T>
struct short_cut_for {
  using type = no_short_cut;
};

struct kinds_own_short_cut {
  using outcome = bool;
  static bool serves(const operation_kind& kind) { return kind.at_once != nullptr; }
  static bool attempt(const operation_kind& kind, const operation_plan& plan) {
    return kind.at_once(plan) != nullptr;
  }
  static result<> result_of(bool) { return {}; }
};

template <>
struct short_cut_for<void> {
  using type = kinds_own_short_cut;
};

template <class T, class ShortCut = typename short_cut_for<T>::type>
class awaiter {
 public:
  [[gnu::always_inline]] explicit awaiter(operation_plan&& plan) : plan_(std::move(plan)) {}
  // Only before it is awaited.
  awaiter(awaiter&& other) noexcept : plan_(std::move(other.plan_)) {}
  [[gnu::always_inline]] ~awaiter() = default;

  bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(std::coroutine_handle<Promise> caller) {
    const operation_kind& kind = *plan_.kind;
    if constexpr (has_stop_relay<Promise>) {
      if (!is_plain() || !kind.inherits_stop || caller.promise().get_stop_token().stop_requested())
          [[unlikely]] {
        return !begin(caller, kind.inherits_stop ? caller.promise().relay() : nullptr);
      }
      if (take_short_cut(kind)) [[likely]] {
        return false;
      }
      return !begin_plainly(caller, *caller.promise().relay());
    } else {
      if constexpr (has_stop_token<Promise>) {
        if (kind.inherits_stop && !plan_.more().stop) {
          plan_.extras->stop = caller.promise().get_stop_token();
        }
      }
      return !(is_plain() && take_short_cut(kind)) && !begin(caller, nullptr);
    }
  }

  [[gnu::always_inline]] result<T> await_resume() {
    if constexpr (!std::is_same_v<ShortCut, no_short_cut>) {
      if (!started_) return ShortCut::result_of(outcome_);
    }
    return started_->take_result();
  }

 private:
  bool is_plain() const {
    return !plan_.extras && plan_.target.life.alive() && plan_.target.sched->is_current();
  }
  [[gnu::always_inline]] bool take_short_cut(const operation_kind& kind) {
    if (!ShortCut::serves(kind)) return false;
    scheduler& sched = *plan_.target.sched;
    if (!sched.spend_budget()) return false;
    outcome_ = ShortCut::attempt(kind, plan_);
    return static_cast<bool>(outcome_);
  }
  [[gnu::noinline]] bool begin(std::coroutine_handle<> caller, stop_relay* inherited) {
    return started_.emplace(plan_, caller).begin(inherited, false);
  }
  [[gnu::noinline]] bool begin_plainly(std::coroutine_handle<> caller, stop_relay& inherited) {
    if (plan_.target.sched->is_closed()) [[unlikely]] {
      return begin(caller, &inherited);
    }
    return started_.emplace(plan_, caller).begin_plainly(inherited);
  }

  operation_plan plan_;
  typename ShortCut::outcome outcome_;
  cold_optional<awaited_operation<T>> started_;
};

}  // namespace detail

// A lazy operation: nothing happens until it is awaited, which gives a result<T> in any coroutine
// type. It is awaited on its reactor's thread, which a debug build checks; any thread may start it
// with an Asio token.
//
// A timeout, a deadline and a stop request all cancel it alike. Before it starts, or while it waits
// in software, it then ends with `timed_out` or `cancelled` and has no effect. A result that is
// there already wins. What was posted to a device ends with its real result, unless that takes
// longer than `cancel_grace`, which aborts the connection.
template <class T>
class [[nodiscard]] op {
 public:
  using awaiter = detail::awaiter<T>;

  // These two are the library's own, like the types that they take.
  explicit op(detail::operation_plan&& plan) : plan_(std::move(plan)) {}
  template <class... Arguments>
  op(const detail::operation_kind& kind, const detail::operation_target& subject,
     const Arguments&... given)
      : plan_(kind, subject) {
    (plan_.set_arguments(given), ...);
  }

  op(op&&) noexcept = default;
  op& operator=(op&&) noexcept = default;
  [[gnu::always_inline]] ~op() = default;

  // Counts from the start. With zero, it does what it can without waiting.
  op timeout(std::chrono::nanoseconds limit) && {
    plan_.more().timeout = std::min(plan_.more().timeout, limit);
    return std::move(*this);
  }
  template <class Rep, class Period>
  op timeout(std::chrono::duration<Rep, Period> limit) && {
    return std::move(*this).timeout(detail::saturated(limit));
  }
  op deadline(std::chrono::steady_clock::time_point limit) && {
    plan_.more().deadline = std::min(plan_.more().deadline, limit);
    return std::move(*this);
  }
  // Replaces the inherited token, so stop_on({}) shields.
  op stop_on(std::stop_token token) && {
    plan_.more().stop = std::move(token);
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
  detail::operation_plan plan_;
};

namespace detail {

// An operation that keeps its target alive. With no scheduler, it fails.
template <class T>
op<T> op_holding(const operation_kind& kind, scheduler* sched, std::shared_ptr<void> target) {
  operation_plan plan(kind, sched, target.get());
  plan.more().keep_alive = std::move(target);
  return op<T>(std::move(plan));
}

}  // namespace detail
}  // namespace cordma
