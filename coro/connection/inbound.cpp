#include <algorithm>

#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/connection/inbound.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

void inbound::start(operation& started) {
  if (const slice* into = destination_of(started)) {
    if (!checker::check_slice(started, *into)) return;
  } else if (leases_.empty()) {
    return started.fail({errc::invalid_argument, "recv_depth is 0, so recv() needs a slice"});
  }
  if (!waiting_.empty() || !serve(started)) waiting_.push_back(started);
}

void inbound::advance() {
  while (!posted_.empty() && link_.peek() != nullptr) copy_out(posted_.front(), *link_.peek());
  if (discarding_) {
    // Bounded, as on some transports each skip makes room for the peer to send more at once.
    for (std::size_t left = leases_.size(); left != 0 && link_.peek() != nullptr; --left)
      link_.skip();
  }
  while (!waiting_.empty() && serve(waiting_.front())) {
  }
}

// False if the operation must go on waiting.
bool inbound::serve(operation& pending) {
  const bool borrows = destination_of(pending) == nullptr;
  if (borrows && unused_ != nullptr) [[likely]] {
    if (lease* held = lend()) {
      pending.succeed(message(*held));
      return true;
    }
  } else if (const arrival* next = discarding_ || must_post() ? nullptr : link_.peek()) {
    if (!borrows) copy_out(pending, *next);
    return !borrows;
  }
  if (!is_set(cause_)) return must_post() && post(pending);
  pending.fail(cause_);
  return true;
}

bool inbound::post(operation& pending) {
  const admission outcome = link_.add_receive(*destination_of(pending));
  if (outcome == admission::no_room) return false;
  if (outcome == admission::refused) {
    pending.fail(link_.take_refusal());
  } else {
    pending.progress.ticket = 1;
    pending.leave_queue();
    posted_.push_back(pending);
  }
  return true;
}

void inbound::copy_out(operation& pending, const arrival& next) {
  const std::span<std::byte> into = destination_of(pending)->bytes();
  if (next.size > into.size()) {
    return pending.fail({errc::message_too_large,
                         text("the next message has ", next.size, " bytes, but the slice has ",
                              into.size(), "; it stays for another recv")});
  }
  if (next.data != nullptr) std::copy_n(next.data, next.size, into.data());
  count(next);
  pending.succeed(received{next.size, next.immediate.to_optional()});
  link_.skip();
}

void inbound::discard(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  discarding_ = true;
  advance();
}

void inbound::end(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  advance();
  fail_all(posted_, cause);
}

}  // namespace cordma::detail
