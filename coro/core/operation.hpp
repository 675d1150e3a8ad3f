#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <stop_token>
#include <type_traits>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/base/lifeline.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

class operation;

enum class urgency {
  gracefully,  // what cannot be withdrawn may run on, and end with its real result
  at_once,     // it must be finished on return, whatever that costs
};

// The cancellation of an operation that only waits in a list.
void stop_waiting(operation& pending, urgency);

// What an operation does. Each function is called on the strand.
struct operation_kind {
  const char* name;
  // Finishes it, or leaves it where something will.
  void (*start)(operation&);
  void (*cancel)(operation&, urgency) = stop_waiting;
  // Called at the time given to set_alarm.
  void (*on_alarm)(operation&) = nullptr;
  bool inherits_stop = true;
};

// An operation that has not started: what `op` carries. Any thread may build one.
struct operation_plan {
  struct not_owned {
    void operator()(scheduler*) const {}
  };

  operation_plan(const operation_kind& what, scheduler* where, void* subject)
      : kind(&what), home(where), target(subject) {}

  template <class Arguments>
  void set_arguments(const Arguments& value) {
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(value) <= sizeof(arguments));
    ::new (arguments.data()) Arguments(value);
  }

  const operation_kind* kind;
  std::unique_ptr<scheduler, not_owned> home;  // null once moved from, or for an empty object
  void* target;
  // Operations on the data path check that their target lives; the others keep it alive.
  lifeline::witness target_life;
  std::shared_ptr<void> keep_alive;
  std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max();
  time_point deadline = never;
  std::optional<std::stop_token> stop;
  std::optional<std::uint32_t> immediate;
  alignas(8) std::array<std::byte, 48> arguments{};
};

// A started operation. It lives in its awaiter or beside its Asio handler, and finishes once.
// While pending, its `runnable` hook is free for the list that it waits in.
class operation : public runnable, public suspended, pinned {
 public:
  // For kinds.
  template <class Target>
  Target& target() const {
    return *static_cast<Target*>(plan_.target);
  }
  template <class Arguments>
  const Arguments& arguments() const {
    return *std::launder(reinterpret_cast<const Arguments*>(plan_.arguments.data()));
  }
  const operation_plan& plan() const { return plan_; }
  scheduler& home() const { return *plan_.home; }

  void succeed() {
    runnable::unlink();
    if (state_ == state::starting) {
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
  bool has_failed() const { return is_set(failure_); }

  // Why it is being cancelled: `cancelled` or `timed_out`.
  errc stop_reason() const { return stop_reason_ == errc{} ? errc::cancelled : stop_reason_; }
  void set_alarm(time_point due);
  bool has_alarm() const { return waiting_ && waiting_->alarm != never; }

  // How far its kind has got with it.
  struct {
    std::uint64_t ticket = 0;
    std::size_t item = 0;
    std::size_t offset = 0;
    std::uint64_t word = 0;
  } progress;

  // From any thread, between `begin` and `retire`.
  void request_cancel();

 protected:
  explicit operation(operation_plan&& plan) : plan_(std::move(plan)) {}
  ~operation() = default;

  // From any thread. True if it is over already, so that nothing will be resumed.
  // Where the caller cannot go on in place, `must_resume` keeps that to operations with no reactor.
  bool begin(const std::stop_token* inherited, bool must_resume);
  // The first step of `resume` and `orphan`.
  void leave_scheduler();
  // The first step of destruction.
  void retire() {
    if (waiting_) retire_waiting();
  }

  operation_plan plan_;
  error failure_;

 private:
  enum class state : std::uint8_t { unstarted, starting, pending, finished };

  struct stop_relay {
    operation* target;
    void operator()() const { target->request_cancel(); }
  };
  // What only an operation that suspends needs, so the others do not pay to set it up.
  struct waiting_parts {
    explicit waiting_parts(operation* self);
    timer clock;
    time_point alarm = never;
    job start, cancel;
    std::shared_ptr<strand> home_alive;
    std::atomic<bool> cancel_requested = false;
    std::atomic<bool> left_scheduler = false;
    std::optional<std::stop_callback<stop_relay>> on_stop;
  };

  waiting_parts& waiting();
  bool begin_from_outside();
  void start();
  void start_and_resume();
  void suspend();
  void finish_later();
  void on_cancel_request() { cancel(errc::cancelled); }
  void on_timer();
  void cancel(errc reason);
  void force_finish() final;
  void retire_waiting();

  state state_ = state::unstarted;
  errc stop_reason_{};
  const std::stop_token* token_ = nullptr;
  std::optional<waiting_parts> waiting_;
};

using operation_list = list<operation, runnable>;

void fail_all(operation_list& waiters, const error& cause);

template <class T>
class operation_of : public operation {
 protected:
  using operation::operation;
  ~operation_of() = default;

  result<T> take_result() {
    if (is_set(failure_)) [[unlikely]] {
      return std::move(failure_);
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
