#include <algorithm>

#include <cordma/coro/connection/inbound.hpp>
#include <cordma/coro/connection/requests.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

inbound::inbound(link& source, connection_stats& totals, strand& home, std::uint32_t depth,
                 callback on_lease_return)
    : link_(source), totals_(totals), on_lease_return_(on_lease_return) {
  while (leases_.size() < depth) unused_.push_back(&leases_.emplace_back(*this, home));
}

void inbound::start(operation& started) {
  const auto& request = started.arguments<receive_request>();
  if (!request.lends) {
    if (error problem = check_slice(request.into); is_set(problem)) return started.fail(problem);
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
  const arrival* next = discarding_ || must_post() ? nullptr : link_.peek();
  if (next != nullptr) [[likely]] {
    if (pending.arguments<receive_request>().lends) return lend(pending);
    copy_out(pending, *next);
    return true;
  }
  if (!is_set(cause_)) return must_post() && post(pending);
  pending.fail(cause_);
  return true;
}

bool inbound::post(operation& pending) {
  error refusal;
  const admission outcome = link_.add_receive(pending.arguments<receive_request>().into, refusal);
  if (outcome == admission::no_room) return false;
  if (outcome == admission::refused) {
    pending.fail(std::move(refusal));
  } else {
    pending.progress.ticket = 1;
    pending.runnable::unlink();
    posted_.push_back(pending);
  }
  return true;
}

bool inbound::lend(operation& pending) {
  if (unused_.empty()) return false;
  slot_lease& held = *unused_.back();
  unused_.pop_back();
  const arrival taken = link_.lend();
  held.bytes = {taken.data, taken.size};
  held.immediate = taken.immediate;
  held.slot = taken.slot;
  count(taken);
  pending.succeed(message(held));
  return true;
}

void inbound::copy_out(operation& pending, const arrival& next) {
  const std::span<std::byte> into = pending.arguments<receive_request>().into.bytes();
  if (next.size > into.size()) {
    return pending.fail({errc::message_too_large,
                         text("the next message has ", next.size, " bytes, but the slice has ",
                              into.size(), "; it stays for another recv")});
  }
  if (next.data != nullptr) std::copy_n(next.data, next.size, into.data());
  count(next);
  pending.succeed(received{next.size, next.immediate});
  link_.skip();
}

void inbound::count(const arrival& taken) {
  ++totals_.messages_received;
  totals_.bytes_received += taken.size;
}

void inbound::take_back(slot_lease& returned) {
  link_.release(returned.slot);
  unused_.push_back(&returned);
  if (!waiting_.empty()) advance();
  on_lease_return_();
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
