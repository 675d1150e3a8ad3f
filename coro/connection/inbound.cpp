#include <algorithm>

#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/connection/inbound.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

inbound::inbound(strand& sched, link& source, callback on_lease_return)
    : lender(sched, source), on_lease_return_(on_lease_return) {
  for (receive_slot& slot : source.slots()) ways_back_.emplace_back(*this, slot);
}

void inbound::way_back::on_return() {
  owner.take_back(content);
  if (!is_empty(owner.waiting_)) owner.advance();
  owner.on_lease_return_();
}

void inbound::start(operation& started) {
  if (const slice* into = destination_of(started)) {
    if (!checker::check_slice(started, *into)) return;
  } else if (ways_back_.empty()) {
    return started.fail({errc::invalid_argument, "recv_depth is 0, so recv() needs a slice"});
  }
  if (is_empty(waiting_) && serve(started)) return;
  waiting_.push_back(started);
  shut_short_cut();
}

void inbound::advance() {
  while (!is_empty(posted_)) {
    const receive_slot* next = link_.peek();
    if (next == nullptr) break;
    copy_out(posted_.front(), *next);
  }
  if (discarding_) {
    // Bounded, as on some transports each skip makes room for the peer to send more at once.
    for (std::size_t left = ways_back_.size(); left != 0 && link_.peek() != nullptr; --left)
      link_.consume();
  }
  while (!is_empty(waiting_) && serve(waiting_.front())) {
  }
}

// False if the operation must go on waiting.
inline bool inbound::serve(operation& pending) {
  if (destination_of(pending) == nullptr && !discarding_) [[likely]] {
    if (receive_slot* lent = lend()) {
      pending.succeed(maker::make<message>(*lent));
      return true;
    }
    if (!is_set(cause_)) return false;
  }
  return serve_with_care(pending);
}

bool inbound::serve_with_care(operation& pending) {
  if (const receive_slot* next = discarding_ || must_post() ? nullptr : link_.peek()) {
    if (destination_of(pending) == nullptr) return false;  // for a lease to come back
    copy_out(pending, *next);
    return true;
  }
  if (!is_set(cause_)) return must_post() && post(pending);
  pending.fail(cause_);
  return true;
}

bool inbound::post(operation& pending) {
  const submit_result outcome = link_.post_receive(*destination_of(pending));
  if (outcome == submit_result::no_room) return false;
  if (outcome == submit_result::refused) {
    pending.fail(link_.take_refusal());
  } else {
    pending.progress.ticket = 1;
    pending.leave_queue();
    posted_.push_back(pending);
  }
  return true;
}

void inbound::copy_out(operation& pending, const receive_slot& next) {
  const std::span<std::byte> into = destination_of(pending)->bytes();
  if (next.size > into.size()) {
    return pending.fail({errc::message_too_large,
                         text("the next message has ", next.size, " bytes, but the slice has ",
                              into.size(), "; it stays for another recv")});
  }
  if (next.data != nullptr) std::copy_n(next.data, next.size, into.data());
  count(next);
  ++finished_with_;
  pending.succeed(received{next.size, next.immediate.to_optional()});
  link_.consume();
}

void inbound::discard(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  discarding_ = true;
  shut_short_cut();
  advance();
}

void inbound::end(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  advance();
  fail_all(posted_, cause);
}

}  // namespace cordma::detail
