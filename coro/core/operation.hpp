#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <stop_token>
#include <type_traits>

#include <cordma/coro/core/operation_plan.hpp>
#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/core/stop_relay.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/one_sided.hpp>

namespace cordma::detail {

// A started operation. It lives in its awaiter or beside its Asio handler, and finishes once.
// While pending, its `runnable` hook is free for the list that it waits in.
class operation : public suspended, immovable {
 public:
  // For kinds.
  template <class Target>
  Target& target() const {
    return *static_cast<Target*>(plan_.target.object);
  }
  template <class Arguments>
  const Arguments& arguments() const {
    return plan_.arguments<Arguments>();
  }
  const operation_plan& plan() const { return plan_; }
  scheduler& get_scheduler() const { return *plan_.target.sched; }

  void succeed() {
    if (state_ == state::starting) {
      leave_queue();
      state_ = state::finished;
    } else {
      finish_later();
    }
  }
  template <class T>
  void succeed(T value);
  void fail(error cause);
  // Records a failure for the `succeed()` that follows.
  void set_failure(error cause);
  bool has_failed() const { return rare_ && is_set(rare_->failure); }

  // Why it is being cancelled: `cancelled` or `timed_out`.
  errc stop_reason() const {
    return rare_ && rare_->stop_reason != errc{} ? rare_->stop_reason : errc::cancelled;
  }
  void set_alarm(time_point due);
  bool has_alarm() const { return rare_ && rare_->alarm != never; }

  // How far its kind has got with it.
  struct {
    std::uint64_t ticket = 0;
    std::size_t item = 0;
    std::size_t offset = 0;
    std::uint64_t word = 0;
    atomic_operands operands;
  } progress;

  // For its relay.
  void cancel(errc reason);
  void forget_relay() { relay_ = nullptr; }
  // From any thread, between `begin` and `retire`.
  void request_cancel(bool only_if_harmless);

 protected:
  // The plan must outlive it.
  explicit operation(operation_plan& plan) : plan_(plan) {}
  ~operation() = default;

  // From any thread. True if it is over already, so that nothing will be resumed.
  // Where the caller cannot go on in place, `must_resume` keeps that to operations with no reactor.
  bool begin(stop_relay* inherited, bool must_resume);
  // The same in the usual case: on the strand, with a live target, no extras and no stop so far.
  bool begin_plainly(stop_relay& inherited) {
    plan_.kind->start(*this);
    scheduler& owner = get_scheduler();
    if (state_ == state::finished && owner.spend_budget()) return true;
    enter(owner);
    if (state_ == state::finished || rare_ || !inherited.is_free()) [[unlikely]] {
      suspend(&inherited);
    } else {
      state_ = state::pending;
      relay_ = &inherited;
      inherited.watch(*this, owner);
    }
    return false;
  }
  // The first step of `resume` and `orphan`.
  void leave_scheduler() {
    if (relay_ != nullptr) relay_->release();
    if (rare_) [[unlikely]] {
      withdraw_cancel_request();
    }
    list_hook<suspended>::unlink();
    on_scheduler_.store(false, std::memory_order_release);
  }
  // The first step of destruction.
  void retire() {
    if (on_scheduler_.load(std::memory_order_acquire) || rare_) [[unlikely]] {
      retire_fully();
    }
  }

  error take_failure() { return std::move(rare_->failure); }

 private:
  enum class state : std::uint8_t { starting, pending, finished };

  // What only a failure, a time limit, a token of its own or another thread needs.
  struct rare_parts {
    struct request {
      job task_job;
      std::atomic<bool> made = false;
    };

    explicit rare_parts(operation* self);

    error failure;
    timer clock;
    time_point alarm = never;
    time_point deadline = never;
    errc stop_reason{};
    job start;
    request cancel, withdrawal;
    std::shared_ptr<strand> scheduler_alive;
    std::optional<stop_relay> own_relay;
  };

  rare_parts& rare();
  bool begin_from_outside(bool any_thread_may);
  void start(const stop_relay* inherited);
  void start_and_resume();
  void enter(scheduler& owner) {
    owner.add(*this);
    on_scheduler_.store(true, std::memory_order_relaxed);
  }
  void suspend(stop_relay* inherited);
  void finish_later() {
    leave_queue();
    state_ = state::finished;
    if (rare_) [[unlikely]] {
      rare_->clock.cancel();
    }
    // One that is being destroyed has left already.
    if (on_scheduler_.load(std::memory_order_relaxed)) get_scheduler().enqueue(*this);
  }
  void on_cancel_request() { cancel(errc::cancelled); }
  void on_withdrawal_request();
  void on_timer();
  void force_finish() final;
  void withdraw_cancel_request();
  void retire_fully();

  operation_plan& plan_;
  stop_relay* relay_ = nullptr;  // that watches it
  state state_ = state::starting;
  std::atomic<bool> on_scheduler_ = false;
  cold_optional<rare_parts> rare_;
};

using operation_list = list<operation, runnable>;

void fail_all(operation_list& waiters, const error& cause);

template <class T>
class operation_of : public operation {
 protected:
  using operation::operation;
  ~operation_of() = default;

  result<T> take_result() {
    if (has_failed()) [[unlikely]] {
      return take_failure();
    }
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return std::move(*value_);
    }
  }

 private:
  friend operation;
  std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> value_;
};

template <class T>
void operation::succeed(T value) {
  static_cast<operation_of<T>*>(this)->value_.emplace(std::move(value));
  succeed();
}

// Adapts a member function to operation_kind::start.
template <class Target, void (Target::*Member)(operation&)>
void start_on(operation& started) {
  (started.target<Target>().*Member)(started);
}

}  // namespace cordma::detail
