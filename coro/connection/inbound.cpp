#include <algorithm>

#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/connection/inbound.hpp>

namespace cordma::detail {

inbound::inbound(context_connection& owner, link& source, callback on_last_lease)
    : owner_(owner),
      link_(source),
      strand_(owner.context().get_scheduler()),
      on_last_lease_(on_last_lease) {
  released_ = &source.released();
  for (receive_slot& slot : source.slots()) {
    slot.owner = this;
    return_jobs_.emplace_back(*this, slot);
  }
}

bool inbound::find_way() {
  if (!owner_.schedule_flush() || !may_lend()) return false;
  direct_on_.store(&strand_, std::memory_order_relaxed);
  return is_clear_ = true;
}

void inbound::take_back(receive_slot& lent) { strand_.dispatch(return_jobs_[lent.slot].on_strand); }

void inbound::return_job::run() {
  ++owner.finished_with_;
  owner.link_.release(slot);
  if (!owner.waiting_.empty()) owner.advance();
  if (!owner.find_way() && owner.leases_held() == 0) owner.on_last_lease_();
}

void inbound::start(operation& started) {
  if (const slice* into = destination_of(started)) {
    if (!slice_access::is_registered(*into)) return started.fail(bad_slice());
    if (!slice_access::is_writable(*into)) return started.fail(read_only_slice());
    owner_.record_use_of(*into);
  } else if (return_jobs_.empty()) {
    return started.fail({errc::invalid_argument, "recv_depth is 0, so recv() needs a slice"});
  } else if (started.last_step() == step::not_tried && started.is_awaited_in_place()) {
    if (receive_slot* lent = lend_to_coroutine()) return deliver(started, *lent);
  }
  owner_.schedule_flush();
  started.make_progress<bool>() = false;
  if (started.last_step() == step::not_tried && waiting_.empty() && serve(started)) return;
  waiting_.push_back(started);
  block_way();
}

// After a send, on a reactor that would only spin, the answer is awaited right here. That spares it
// a suspension and a turn, which take longer than a cache line does to cross between cores.
receive_slot* inbound::await_answer() {
  const std::uint64_t added = link_.counters.added;
  context_state& context = owner_.context();
  if (std::exchange(added_at_last_wait_, added) == added || !context.spins() ||
      !context.get_scheduler().has_nothing_else_to_run() || !brief_waits_.should_try() ||
      !context.is_quiet_but_for(owner_)) {
    return nullptr;
  }
  receive_slot* const lent = link_.next_message(receive_mode::lend_soon);
  brief_waits_.record(lent != nullptr);
  return lent;
}

void inbound::fill_posted() {
  while (!posted_.empty()) {
    const receive_slot* next = link_.peek();
    if (next == nullptr) break;
    copy_out(posted_.front(), *next);
  }
}

void inbound::advance() {
  fill_posted();
  if (discarding_) {
    // Bounded, as on some transports each message dropped makes room for the peer to send more.
    for (std::size_t left = return_jobs_.size(); left != 0 && link_.peek() != nullptr; --left) {
      link_.consume();
    }
  }
  while (!waiting_.empty() && serve(waiting_.front())) find_way();
}

// False if the operation must go on waiting: for a message, for a lease, or for its waiter to run.
bool inbound::serve(operation& first) {
  if (!discarding_ && !must_post()) {
    const bool borrows = destination_of(first) == nullptr;
    if (borrows && first.may_take()) {
      if (receive_slot* lent = count(link_.lend())) return deliver(first, *lent), true;
      if (!is_set(cause_)) return false;
    }
    if (const receive_slot* next = link_.peek()) {
      if (!first.claim() || borrows) return false;
      return copy_out(first, *next), true;
    }
  }
  if (!is_set(cause_)) return must_post() && post(first);
  first.fail(cause_);
  return true;
}

bool inbound::post(operation& first) {
  const bool posts_ahead = link_.traits().posts_receives_ahead;
  if (!posts_ahead && (link_.peek() == nullptr || !first.claim())) return false;
  const submit_result outcome = link_.post_receive(*destination_of(first));
  if (outcome == submit_result::no_room) return false;
  if (outcome == submit_result::refused) {
    first.fail(link_.take_refusal());
  } else {
    first.progress<bool>() = true;
    posted_.push_back(first);
    if (!posts_ahead) fill_posted();
  }
  return true;
}

void inbound::copy_out(operation& first, const receive_slot& next) {
  const std::span<std::byte> into = destination_of(first)->bytes();
  if (next.size > into.size()) return first.fail(too_short(next.size, *destination_of(first)));
  if (next.data != nullptr) std::copy_n(next.data, next.size, into.data());
  first.succeed(received{next.size, next.immediate.to_optional()});
  consume(next);
}

void inbound::discard(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  discarding_ = true;
  block_way();
  advance();
}

void inbound::end(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  block_way();
  advance();
  posted_.finish_all(cause);
}

}  // namespace cordma::detail
