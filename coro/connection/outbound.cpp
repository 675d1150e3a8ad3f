#include <cordma/coro/connection/outbound.hpp>

namespace cordma::detail {

// The loss is remembered, since nothing warns of a result that the caller dropped.
void outbound::refuse(operation& started) {
  lost_ |= !closed_here_;
  started.fail(refusal_);
}

void outbound::start_flush(operation& started) {
  if (ended_) {
    if (lost_) started.set_failure(cause_);
    return started.succeed();
  }
  if (!waiting_.empty() || !place(started, add(started))) waiting_.push_back(started);
}

admission outbound::add(operation& pending) {
  if (kind_of(pending).add != nullptr) return kind_of(pending).add(link_, pending);
  pending.progress.ticket = last_ticket();
  return admission::borrowed;
}

// False if the operation must still wait for room. One that was refused half way through waits for
// the part that the link has.
bool outbound::place(operation& pending, admission outcome) {
  if (outcome == admission::no_room) return false;
  if (outcome == admission::copied || is_finished(pending)) {
    complete(pending);
  } else {
    pending.leave_queue();
    await_finish(pending);
  }
  return true;
}

void outbound::complete(operation& done) {
  if (kind_of(done).add == nullptr && lost_) done.set_failure(cause_);
  if (kind_of(done).add == nullptr || done.has_failed()) return done.succeed();
  kind_of(done).complete(done, totals_);
}

void outbound::advance() {
  while (!in_flight_.empty() && is_finished(in_flight_.front())) {
    complete(in_flight_.front());
  }
  while (!waiting_.empty() && !is_set(cause_) && place(waiting_.front(), add(waiting_.front()))) {
  }
}

void outbound::probe() {
  if (is_set(cause_) || link_.counters.added != link_.counters.finished) return;
  if (was_added(link_.add_probe())) last_probe_ = link_.counters.added;
}

void outbound::close(const error& cause) {
  if (!is_set(refusal_)) refusal_ = cause;
  closed_here_ = true;
}

void outbound::stop(const error& cause) {
  cause_ = cause;
  if (!closed_here_) refusal_ = cause;
}

void outbound::end(const error& cause) {
  stop(cause);
  advance();
  ended_ = true;
  lost_ |= has_undelivered() || link_.counters.lost;
  fail_all(in_flight_, cause_);
  fail_all(waiting_, cause_);
}

}  // namespace cordma::detail
