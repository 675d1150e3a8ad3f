#include <algorithm>

#include <cordma/coro/core/operation.hpp>

namespace cordma::detail {

void stop_waiting(operation& pending, urgency) { pending.fail(pending.stop_reason()); }

void fail_all(operation_list& waiters, const error& cause) {
  while (!waiters.empty()) waiters.front().fail(cause);
}

operation::waiting_parts::waiting_parts(operation* self)
    : clock(callback::to<&operation::on_timer>(self)),
      start(callback::to<&operation::start_and_resume>(self)),
      cancel(callback::to<&operation::on_cancel_request>(self)) {}

operation::waiting_parts& operation::waiting() {
  return waiting_ ? *waiting_ : waiting_.emplace(this);
}

bool operation::begin(const std::stop_token* inherited, bool must_resume) {
  if (plan_.stop) {
    token_ = &*plan_.stop;
  } else if (plan_.kind->inherits_stop) {
    token_ = inherited;
  }
  scheduler* const owner = plan_.home.get();
  if (owner == nullptr || owner != strand::current() || owner->is_closed()) [[unlikely]] {
    return begin_from_outside();
  }
  // An Asio slot can ask to cancel until the handler runs, which may be after the reactor's end.
  if (must_resume) waiting().home_alive = owner->shared_from_this();
  start();
  const bool may_go_on = state_ == state::finished && owner->spend_budget();
  if (may_go_on && !must_resume) [[likely]] {
    return true;
  }
  waiting();
  owner->add(*this);
  if (may_go_on) {
    owner->continue_with(*this);
  } else {
    suspend();
  }
  return false;
}

bool operation::begin_from_outside() {
  if (!plan_.home) {
    set_failure({errc::invalid_argument, "the operation, or its object, is empty or moved from"});
  } else if (!plan_.target_life.alive()) {
    set_failure({errc::cancelled, "its object was destroyed"});
  } else if (home().is_closed()) {
    set_failure({errc::cancelled, "the reactor was destroyed"});
  } else {
    waiting().home_alive = home().shared_from_this();
    home().dispatch(waiting_->start);  // From here on, another thread may destroy this.
    return false;
  }
  return true;
}

void operation::start_and_resume() {
  start();
  home().add(*this);
  suspend();
}

// A timeout counts from here, so even one of zero gives the operation a try.
void operation::start() {
  state_ = state::starting;
  if (!plan_.target_life.alive() || home().is_closed()) [[unlikely]] {
    fail({errc::cancelled, "its object was destroyed"});
  } else if ((token_ != nullptr && token_->stop_requested()) ||
             (waiting_ && waiting_->cancel_requested)) [[unlikely]] {
    fail(errc::cancelled);
  } else if (plan_.deadline != never && plan_.deadline <= clock::now()) [[unlikely]] {
    fail(errc::timed_out);
  } else {
    plan_.kind->start(*this);
  }
}

void operation::suspend() {
  if (state_ == state::finished) return home().enqueue(*this);
  state_ = state::pending;
  if (plan_.timeout != std::chrono::nanoseconds::max()) {
    plan_.deadline = std::min(plan_.deadline, after(clock::now(), plan_.timeout));
  }
  set_alarm(waiting_->alarm);
  if (token_ != nullptr && token_->stop_possible()) {
    waiting_->on_stop.emplace(*token_, stop_relay{this});
  }
}

void operation::set_alarm(time_point due) {
  waiting().alarm = due;
  if (state_ == state::pending) home().set(waiting_->clock, std::min(due, plan_.deadline));
}

void operation::set_failure(error cause) {
  failure_ = error_access::during(plan_.kind->name, std::move(cause));
}

void operation::fail(error cause) {
  set_failure(std::move(cause));
  succeed();
}

void operation::finish_later() {
  state_ = state::finished;
  waiting_->clock.cancel();
  // One that is being destroyed has left already.
  if (!waiting_->left_scheduler.load(std::memory_order_relaxed)) home().enqueue(*this);
}

void operation::on_timer() {
  if (waiting_->alarm <= plan_.deadline) {
    waiting_->alarm = never;
    plan_.kind->on_alarm(*this);
  } else {
    cancel(errc::timed_out);
  }
}

void operation::request_cancel() {
  if (waiting_ && !waiting_->cancel_requested.exchange(true)) home().dispatch(waiting_->cancel);
}

void operation::cancel(errc reason) {
  if (state_ != state::pending || stop_reason_ != errc{}) return;
  stop_reason_ = reason;
  plan_.deadline = never;
  set_alarm(waiting_->alarm);
  plan_.kind->cancel(*this, urgency::gracefully);
}

void operation::force_finish() {
  if (state_ == state::pending) plan_.kind->cancel(*this, urgency::at_once);
}

void operation::leave_scheduler() {
  waiting_->on_stop.reset();
  if (waiting_->cancel_requested.load()) home().withdraw(waiting_->cancel);
  suspended::unlink();
  waiting_->left_scheduler.store(true, std::memory_order_release);
}

void operation::retire_waiting() {
  if (!waiting_->left_scheduler.load(std::memory_order_acquire)) {
    home().call([this] {
      if (waiting_->left_scheduler) return;
      waiting_->left_scheduler = true;
      force_finish();
      suspended::unlink();
      runnable::unlink();
    });
    waiting_->on_stop.reset();  // Outside the job, as it waits for a stop request under way.
  } else if (!waiting_->home_alive) {
    return;  // Only an Asio slot can still have asked to cancel, and then `home_alive` is set.
  }
  if (waiting_->cancel_requested.load()) home().withdraw(waiting_->cancel);
}

}  // namespace cordma::detail
