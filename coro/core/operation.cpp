#include <algorithm>
#include <cassert>

#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {
namespace {

unsigned bit_of(urgency how) { return 1U << static_cast<unsigned>(how); }

}  // namespace

void stop_waiting(operation& pending, urgency) { pending.fail(pending.stop_reason()); }

operation::cold_state::cold_state(operation* self)
    : alarm(callback::to<&operation::on_alarm>(self)),
      start(callback::to<&operation::start_by_mail>(self)),
      cancel(callback::to<&operation::on_cancel_request>(self)) {}

operation::cold_state::~cold_state() {
  on_stop.reset();
  if (was_requested) owner->withdraw(cancel);
}

operation::cold_state& operation::cold() {
  // Neither flag is written again once it is set, since another thread may then be reading it.
  if (flags_.has_cold) return cold_;
  ::new (&cold_) cold_state(this);
  flags_.has_cold = true;
  if (!flags_.needs_retiring) flags_.needs_retiring = true;
  return cold_;
}

scheduler& operation::get_scheduler() const {
  return static_cast<scheduler&>(*plan_.target_.owner());
}

const std::stop_token* operation::own_token() const {
  return (plan_.options_ & op_plan::has_owned) != 0 ? &plan_.owned_.stop.token() : nullptr;
}

// Starting.

bool operation::await_with_checks(std::coroutine_handle<> caller, stop_relay* inherited) {
  caller_ = caller.address();
  return !begin(waiter::coroutine, inherited, resume_coroutine);
}

bool operation::begin(waiter who, stop_relay* inherited, void (*on_turn)(runnable&)) {
  run = on_turn;
  const bool is_handler = who == waiter::handler || who == waiter::racing_handler;
  flags_.takes =
      who == waiter::library || who == waiter::handler ? taking::always : taking::not_now;
  if ((plan_.options_ & op_plan::is_shielded) != 0) inherited = nullptr;
  if (!plan_.target_.is_alive() || !get_scheduler().is_current() || get_scheduler().is_closed()) {
    // The caller's relay may be in use on the caller's own strand.
    if (inherited != nullptr) inherit(inherited->token());
    return begin_from_outside(is_handler || type().changes_thread);
  }
  scheduler& owner = get_scheduler();
  // A slot can ask to cancel until the handler runs, which may be after the reactor's end.
  if (who == waiter::racing_handler) cold().owner = owner.shared_from_this();
  if (owner.spend_budget() && who == waiter::coroutine) flags_.takes = taking::now;
  start_unless_stopped(inherited);
  const bool has_budget = owner.is_within_budget();  // schedule() gives it up.
  if (flags_.phase == phases::finished && has_budget && !is_handler) return true;
  if (flags_.takes == taking::now) flags_.takes = taking::not_now;
  flags_.needs_retiring = true;
  suspend(owner, inherited);
  if (flags_.phase != phases::pending && has_budget) {
    runnable::unlink();
    owner.continue_with(*this);
  }
  return false;
}

bool operation::begin_from_outside(bool any_thread_may) {
  if (plan_.target_.is_empty()) {
    fail({errc::invalid_argument, "the operation, or its object, is empty or moved from"});
  } else if (!plan_.target_.is_alive()) {
    fail({errc::cancelled, "its object was destroyed"});
  } else if (get_scheduler().is_inherited()) {
    fail(made_before_fork());
  } else if (get_scheduler().is_closed()) {
    fail({errc::cancelled, "the reactor was destroyed"});
  } else {
    scheduler_ = &get_scheduler();
    if (!any_thread_may) scheduler_->expect_own_thread(type().name);
    cold().owner = scheduler_->shared_from_this();
    relay_ = nullptr;
    has_time_limit_ = false;
    flags_.is_suspended = cold_.awaits_start = true;
    scheduler_->dispatch(cold_.start);  // From here on, another thread may destroy this.
    return false;
  }
  return true;
}

void operation::start_by_mail() {
  cold_.awaits_start = false;
  if (!plan_.target_.is_alive() || scheduler_->is_closed()) {
    fail({errc::cancelled, "its object was destroyed"});
  } else if (cold_.was_requested) {
    fail(errc::cancelled);
  } else {
    start_unless_stopped(nullptr);
  }
  suspend(*scheduler_, nullptr);
}

// A timeout counts from here, so even one of zero gives the operation a try.
void operation::start_unless_stopped(const stop_relay* inherited) {
  if ((inherited != nullptr && inherited->token().stop_requested()) ||
      (own_token() != nullptr && own_token()->stop_requested())) {
    fail(errc::cancelled);
  } else if ((plan_.options_ & op_plan::has_deadline) != 0 && plan_.deadline_ <= clock::now()) {
    fail(errc::timed_out);
  } else if (run_steps(type())) {
    flags_.phase = phases::finished;
  }
}

// Waiting.

[[gnu::always_inline]] inline void operation::suspend(scheduler& owner, stop_relay* inherited) {
  assert(owner.is_current() && !flags_.is_scheduled && flags_.needs_retiring);
  scheduler_ = &owner;
  relay_ = inherited;
  has_time_limit_ = is_overdue_ = false;
  flags_.is_scheduled = true;
  std::atomic_ref(flags_.is_suspended).store(true, std::memory_order_relaxed);
  if (flags_.phase != phases::pending) [[unlikely]] {
    owner.enqueue(*this);
    return watch_limits();
  }
  owner.add_waiting(*this);
  if ((plan_.options_ & op_plan::needs_checks) != 0 || flags_.has_cold) return watch_limits();
  if (inherited != nullptr) {
    if (!inherited->is_free() || !inherited->is_on(owner)) return watch_limits();
    inherited->watch(*this, owner);
  }
  if ((plan_.options_ & op_plan::has_timeout) != 0) {
    owner.timers().set_delay(make_time_limit(), plan_.timeout_);
  }
}

inline timer& operation::make_time_limit() {
  has_time_limit_ = true;
  return *::new (&time_limit_) timer(callback::to<&operation::on_time_limit>(this));
}

void operation::suspend_coroutine(std::coroutine_handle<> caller, stop_relay* inherited) {
  run = resume_coroutine;
  caller_ = caller.address();
  flags_.takes = taking::not_now;
  flags_.needs_retiring = true;
  suspend(get_scheduler(), inherited);
}

void operation::suspend_handler(waiter who, void (*on_turn)(runnable&)) {
  run = on_turn;
  flags_.takes = who == waiter::handler ? taking::always : taking::not_now;
  flags_.needs_retiring = true;
  if (who == waiter::racing_handler) cold().owner = get_scheduler().shared_from_this();
  suspend(get_scheduler(), nullptr);
}

// The rest of `suspend`, for all that takes more than a few stores.
[[gnu::noinline]] void operation::watch_limits() {
  if (flags_.phase == phases::finished) return forget_relay();
  if (flags_.has_cold) set_alarm(cold_.alarm_due);
  if (const time_point end = due(); end != never) scheduler_->timers().set(make_time_limit(), end);
  if (relay_ != nullptr && !relay_->is_free()) {
    plan_.add_stop_token(std::exchange(relay_, nullptr)->token());
  }
  if (relay_ != nullptr) relay_->watch(*this, *scheduler_);
  if (own_token() == nullptr || !own_token()->stop_possible()) return;
  if (!cold().owner) cold_.owner = scheduler_->shared_from_this();
  cold_.on_stop.emplace(*own_token(), stop_trigger{this});
}

void operation::set_alarm(time_point due) {
  cold().alarm_due = due;
  if (flags_.is_scheduled) scheduler_->timers().set(cold_.alarm, due);
}

void operation::on_alarm() {
  if (flags_.phase == phases::finished) return;
  cold_.alarm_due = never;
  type().on_alarm(*this);
}

void operation::wake() {
  assert(type().serve != nullptr && flags_.phase != phases::finished);
  if (flags_.phase != phases::pending) return;
  flags_.phase = phases::woken;
  if (!flags_.is_scheduled) return;
  runnable::unlink();
  scheduler_->wake(*this);
}

// Finishing.

void operation::set_failure(error cause) {
  cold().failure = error_access::during(type().name, std::move(cause));
}

void operation::fail(error cause) {
  set_failure(std::move(cause));
  finish_waiting();
}

error operation::take_failure() { return std::move(cold_.failure); }

void operation::finish_waiting() {
  assert(flags_.phase != phases::finished);
  leave_queue();
  const phases earlier = std::exchange(flags_.phase, phases::finished);
  if (!flags_.is_scheduled || earlier == phases::woken) return;
  assert(scheduler_->is_current());
  runnable::unlink();
  if (earlier == phases::offered) [[unlikely]] {
    flags_.is_scheduled = false;  // Its waiter is on the way to `accept_offer`.
    --scheduler_->open_offers;
  } else {
    scheduler_->enqueue(*this);
  }
}

// False if there was nothing for it after all, so that it waits again.
bool operation::serve_woken() {
  flags_.phase = phases::pending;
  if (scheduler_->is_closed()) {
    force_finish();
    return true;
  }
  flags_.takes = taking::now;
  scheduler_->serve_queue([this] { type().serve(*this); });
  flags_.takes = taking::not_now;
  if (flags_.phase == phases::finished) return true;
  flags_.is_scheduled = true;
  scheduler_->add_waiting(*this);
  if (is_overdue_) cancel(errc::timed_out);
  return false;
}

[[gnu::always_inline]] inline void operation::leave_scheduler() {
  if (relay_ != nullptr) relay_->release();
  if (has_time_limit_) time_limit_.~timer();
  if (flags_.has_cold) cold_.alarm.cancel();
  // This comes last, since another thread may then destroy it.
  std::atomic_ref(flags_.is_suspended).store(false, std::memory_order_release);
}

bool operation::take_turn() {
  flags_.is_scheduled = false;
  if (flags_.phase != phases::finished && !serve_woken()) return false;
  leave_scheduler();
  return true;
}

bool operation::is_orphaned() const { return scheduler_->is_closed(); }

void operation::resume_coroutine(runnable& self) {
  auto& pending = static_cast<operation&>(self);
  if (pending.flags_.phase != phases::finished || pending.flags_.has_cold ||
      (pending.plan_.options_ & op_plan::has_owned) != 0 || pending.is_orphaned() ||
      (pending.has_time_limit_ && pending.time_limit_.is_sorted())) [[unlikely]] {
    return pending.resume_slowly();
  }
  if (pending.has_time_limit_) pending.time_limit_.list_hook<timer>::unlink();
  if (pending.relay_ != nullptr) pending.relay_->release();
  pending.flags_.needs_retiring = false;
  std::coroutine_handle<>::from_address(pending.caller_).resume();
}

// An orphan stays suspended for its owner to destroy, since what it would go on to use is gone.
[[gnu::noinline]] void operation::resume_slowly() {
  const bool may_resume = !is_orphaned();
  if (!take_turn() || !may_resume) return;
  flags_.needs_retiring = flags_.has_cold || own_token() != nullptr;
  std::coroutine_handle<>::from_address(caller_).resume();
}

bool operation::offer() {
  if (flags_.phase != phases::woken || is_orphaned()) return false;
  flags_.phase = phases::offered;
  ++scheduler_->open_offers;
  scheduler_->add_waiting(*this);
  return true;
}

// The message must be taken on the waiter's executor, in one step with the call of its handler.
// Otherwise a race could be decided in between. So from another thread this waits for the strand.
bool operation::accept_offer() {
  bool is_finished = false;
  scheduler_->call([&] {
    if (flags_.is_scheduled) runnable::unlink();
    if (flags_.phase == phases::offered) --scheduler_->open_offers;
    is_finished = take_turn();
  });
  return is_finished;
}

// Cancelling.

errc operation::stop_reason() const {
  return flags_.has_cold && cold_.stop_reason != errc{} ? cold_.stop_reason : errc::cancelled;
}

// A message that is there beats a timeout, though not a stop, which may mean a lost race. One may
// be there for a waiter that is not yet the first of its queue, so that gets one more turn.
void operation::on_time_limit() {
  is_overdue_ = true;
  if (flags_.phase != phases::pending) return;
  const bool may_have_message = type().serve != nullptr && !may_take() && joined_behind_others_;
  may_have_message ? wake() : cancel(errc::timed_out);
}

void operation::cancel(errc reason) {
  if (flags_.phase == phases::finished || cold().stop_reason != errc{}) return;
  cold_.stop_reason = reason;
  withdraw(urgency::gracefully);
}

void operation::withdraw(urgency how) {
  if (flags_.phase == phases::finished) return;
  const bool held_up_others = flags_.phase != phases::pending;
  type().cancel(*this, how);
  assert(how != urgency::at_once || flags_.phase == phases::finished);
  if (held_up_others) type().serve(*this);
}

void operation::request_cancel(urgency how) {
  if (!flags_.has_cold || !cold_.owner) return;
  cold_.was_requested = true;
  if (cold_.cancel_requests.fetch_or(bit_of(how)) == 0) cold_.owner->dispatch(cold_.cancel);
}

// The loser of a race resumes before anything else, so that an outer race is decided before one of
// its other members can take a message.
void operation::on_cancel_request() {
  const bool is_terminal = (cold_.cancel_requests.exchange(0) & bit_of(urgency::gracefully)) != 0;
  if (cold_.awaits_start) return;
  is_terminal ? cancel(errc::cancelled) : withdraw(urgency::if_harmless);
  if (flags_.phase != phases::finished || !flags_.is_scheduled || run == resume_coroutine) return;
  runnable::unlink();
  scheduler_->run_next(*this);
}

operation::after_cancel operation::cancel_and_wait(urgency how) {
  after_cancel outcome = after_cancel::pending;
  if (!flags_.has_cold || !cold_.owner) return outcome;
  cold_.owner->call([&] {
    how == urgency::gracefully ? cancel(errc::cancelled) : withdraw(how);
    if (flags_.phase != phases::finished) return;
    outcome = flags_.is_scheduled ? after_cancel::over : after_cancel::too_late;
    if (!flags_.is_scheduled) return;
    runnable::unlink();
    take_turn();
  });
  return outcome;
}

void operation::abandon() {
  if (!flags_.is_suspended) return;
  force_finish();
  leave_lists();
}

// In a forked child this is all that happens, since its connection is the parent's.
void operation::leave_lists() {
  leave_queue();
  if (std::exchange(flags_.is_scheduled, false)) runnable::unlink();
  leave_scheduler();
}

void operation::retire_fully() {
  if (std::atomic_ref(flags_.is_suspended).load(std::memory_order_acquire)) {
    if (run == resume_coroutine) {
      scheduler_->expect_own_thread("the destructor of a suspended coroutine");
    }
    scheduler_->is_inherited() ? leave_lists() : scheduler_->call([this] { abandon(); });
  }
  if (flags_.has_cold) cold_.~cold_state();
  plan_.~op_plan();
}

}  // namespace cordma::detail
