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
  place_or_queue(started, waiting_.empty() ? add(started) : submit_result::no_room);
}

void outbound::place_or_queue(operation& started, submit_result outcome) {
  if (place(started, outcome)) return;
  waiting_.push_back(started);
  shut_short_cut();
}

submit_result outbound::add(operation& pending) {
  if (!is_flush(pending)) return kind_of(pending).add(link_, pending);
  pending.progress.ticket = last_ticket();
  return submit_result::borrowed;
}

// False if the operation must still wait for room. One that was refused half way through waits for
// the part that the link has.
bool outbound::place(operation& pending, submit_result outcome) {
  if (outcome == submit_result::no_room) return false;
  if (outcome == submit_result::copied || is_finished(pending)) {
    complete(pending);
  } else {
    pending.leave_queue();
    await_finish(pending);
  }
  return true;
}

// A flush, or a request that was refused.
void outbound::complete_with_care(operation& done) {
  if (is_flush(done) && lost_) done.set_failure(cause_);
  done.succeed();
}

void outbound::advance() {
  while (!is_empty(in_flight_) && is_finished(in_flight_.front())) {
    complete(in_flight_.front());
  }
  while (!is_empty(waiting_) && !is_set(cause_) && place(waiting_.front(), add(waiting_.front()))) {
  }
}

void outbound::close(const error& cause) {
  if (!is_set(refusal_)) refusal_ = cause;
  closed_here_ = true;
  shut_short_cut();
}

void outbound::stop(const error& cause) {
  cause_ = cause;
  shut_short_cut();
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
