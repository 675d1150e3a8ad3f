#include <algorithm>

#include <cordma/coro/core/operation.hpp>

namespace cordma::detail {

void stop_waiting(operation& pending, urgency) { pending.fail(pending.stop_reason()); }

void fail_all(operation_list& waiters, const error& cause) {
  while (!waiters.empty()) waiters.front().fail(cause);
}

operation::rare_parts::rare_parts(operation* self)
    : clock(callback::to<&operation::on_timer>(self)),
      start(callback::to<&operation::start_and_resume>(self)),
      cancel{job(callback::to<&operation::on_cancel_request>(self))},
      withdrawal{job(callback::to<&operation::on_withdrawal_request>(self))} {}

operation::rare_parts& operation::rare() { return rare_ ? *rare_ : rare_.emplace(this); }

bool operation::begin(stop_relay* inherited, bool must_resume) {
  if (plan_.extras && plan_.extras->stop) inherited = nullptr;
  scheduler* const owner = plan_.target.sched;
  if (plan_.target.life.is_empty() || !owner->is_current() || owner->is_closed()) [[unlikely]] {
    // The caller's relay may be in use on the caller's own strand.
    if (inherited != nullptr) plan_.more().stop = inherited->token();
    return begin_from_outside(must_resume || plan_.kind->changes_thread);
  }
  // An Asio slot can ask to cancel until the handler runs, which may be after the reactor's end.
  if (must_resume) rare().scheduler_alive = owner->shared_from_this();
  start(inherited);
  const bool may_go_on = state_ == state::finished && owner->spend_budget();
  if (may_go_on && !must_resume) [[likely]] {
    return true;
  }
  enter(get_scheduler());
  if (may_go_on) {
    owner->continue_with(*this);
  } else {
    suspend(inherited);
  }
  return false;
}

bool operation::begin_from_outside(bool any_thread_may) {
  if (plan_.target.life.is_empty()) {
    set_failure({errc::invalid_argument, "the operation, or its object, is empty or moved from"});
  } else if (!plan_.target.life.alive()) {
    set_failure({errc::cancelled, "its object was destroyed"});
  } else if (get_scheduler().is_inherited()) {
    set_failure(made_before_fork());
  } else if (get_scheduler().is_closed()) {
    set_failure({errc::cancelled, "the reactor was destroyed"});
  } else {
    if (!any_thread_may) get_scheduler().expect_own_thread(plan_.kind->name);
    rare().scheduler_alive = get_scheduler().shared_from_this();
    on_scheduler_.store(true, std::memory_order_relaxed);
    get_scheduler().dispatch(rare_->start);  // From here on, another thread may destroy this.
    return false;
  }
  return true;
}

void operation::start_and_resume() {
  start(nullptr);
  enter(get_scheduler());
  suspend(nullptr);
}

// A timeout counts from here, so even one of zero gives the operation a try.
void operation::start(const stop_relay* inherited) {
  const auto& extras = plan_.extras;
  if (!plan_.target.life.alive() || get_scheduler().is_closed()) [[unlikely]] {
    fail({errc::cancelled, "its object was destroyed"});
  } else if ((inherited != nullptr && inherited->token().stop_requested()) ||
             (extras && extras->stop && extras->stop->stop_requested()) ||
             (rare_ && (rare_->cancel.made || rare_->withdrawal.made))) [[unlikely]] {
    fail(errc::cancelled);
  } else if (extras && extras->deadline != never && extras->deadline <= clock::now()) [[unlikely]] {
    fail(errc::timed_out);
  } else {
    plan_.kind->start(*this);
  }
}

void operation::suspend(stop_relay* inherited) {
  if (state_ == state::finished) return get_scheduler().enqueue(*this);
  state_ = state::pending;
  if (plan_.extras) {
    const operation_plan::extra_parts& extras = *plan_.extras;
    rare().deadline = extras.deadline;
    if (extras.timeout != std::chrono::nanoseconds::max()) {
      rare_->deadline = std::min(extras.deadline, after(clock::now(), extras.timeout));
    }
    if (extras.stop && extras.stop->stop_possible()) {
      relay_ = &rare_->own_relay.emplace(*extras.stop);
    }
  }
  if (rare_) set_alarm(rare_->alarm);
  if (inherited != nullptr) {
    relay_ = inherited->is_free() ? inherited : &rare().own_relay.emplace(inherited->token());
  }
  if (relay_ != nullptr) relay_->watch(*this, get_scheduler());
}

void operation::set_alarm(time_point due) {
  rare().alarm = due;
  if (state_ == state::pending) get_scheduler().set(rare_->clock, std::min(due, rare_->deadline));
}

void operation::set_failure(error cause) {
  rare().failure = error_access::during(plan_.kind->name, std::move(cause));
}

void operation::fail(error cause) {
  set_failure(std::move(cause));
  succeed();
}

void operation::on_timer() {
  if (rare_->alarm <= rare_->deadline) {
    rare_->alarm = never;
    plan_.kind->on_alarm(*this);
  } else {
    cancel(errc::timed_out);
  }
}

void operation::request_cancel(bool only_if_harmless) {
  if (!rare_) return;
  rare_parts::request& wanted = only_if_harmless ? rare_->withdrawal : rare_->cancel;
  if (!wanted.made.exchange(true)) get_scheduler().dispatch(wanted.task_job);
}

void operation::on_withdrawal_request() {
  if (state_ == state::pending) plan_.kind->cancel(*this, urgency::if_harmless);
}

void operation::cancel(errc reason) {
  if (state_ != state::pending || rare().stop_reason != errc{}) return;
  rare_->stop_reason = reason;
  rare_->deadline = never;
  set_alarm(rare_->alarm);
  plan_.kind->cancel(*this, urgency::gracefully);
}

void operation::force_finish() {
  if (state_ == state::pending) plan_.kind->cancel(*this, urgency::at_once);
}

void operation::withdraw_cancel_request() {
  for (rare_parts::request* each : {&rare_->cancel, &rare_->withdrawal}) {
    if (each->made.load()) get_scheduler().withdraw(each->task_job);
  }
}

void operation::retire_fully() {
  if (on_scheduler_.load(std::memory_order_acquire)) {
    get_scheduler().expect_own_thread("the destructor of a suspended coroutine");
    get_scheduler().call([this] {
      if (!on_scheduler_.exchange(false)) return;
      force_finish();
      if (relay_ != nullptr) relay_->release();
      list_hook<suspended>::unlink();
      leave_queue();
    });
  }
  // Only an Asio slot can have asked to cancel, and then `scheduler_alive` is set.
  if (rare_) withdraw_cancel_request();
}

}  // namespace cordma::detail
