#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

channel channel_state::begin(connection_handle greeted, const channel_protocol& agreed) {
  auto* made = new channel_state(std::move(greeted), agreed);
  return maker::make<channel>(
      operation_target{&made->scheduler_, made, made->handle_life_->watch()});
}

channel_state::channel_state(connection_handle greeted, const channel_protocol& agreed)
    : connection_(std::move(greeted), *this),
      scheduler_(connection_.get_scheduler()),
      protocol_(agreed) {
  notify(scheduler_);  // Frames may have followed the hello.
}

void channel_state::start_send(operation& started) {
  sender_.add(started);
  advance();
}

void channel_state::start_receive(operation& started) {
  receiver_.add(started);
  advance();
}

void channel_state::on_ready() {
  advance();
  if (is_set(cause_) && !handle_life_) delete this;
}

void channel_state::advance() {
  if (is_set(cause_)) return receiver_.advance();
  take_in_frames();
  if (!connection_.has_ended() && !is_set(receiver_.breakdown())) {
    receiver_.advance();
    const bool has_taken_an_offer = protocol_.owes_taken();
    sender_.advance();
    if (closing_) continue_closing();
    // Neither side could go on if the peer, too, sent before it received.
    if (!is_empty(sender_.waiting()) && !protocol_.has_credit() && protocol_.has_starved_peer()) {
      receiver_.free_receives();
    }
    sender_.send_what_is_due();
    // The sender must hear that its message was taken, however long the receiver now works on it.
    if (has_taken_an_offer) connection_.post();
  }
  for (const error* breakdown : {&receiver_.breakdown(), &sender_.breakdown()}) {
    if (is_set(*breakdown)) return break_off(*breakdown);
  }
  connection_.has_ended() ? break_off(connection_.cause()) : count_as_work();
}

// It ends even under a flood, as the protocol allows only so many frames without an answer.
void channel_state::take_in_frames() {
  while (!is_set(receiver_.breakdown())) {
    receive_slot* const frame = connection_.take();
    if (frame == nullptr) return;
    receiver_.take_in(*frame);
  }
}

template <class Half>
void channel_state::cancel(Half& half, operation& pending, urgency how) {
  if (!half.is_posted(pending)) {
    half.stop(pending);
  } else if (how == urgency::gracefully) {
    half.stop(pending);
    if (!pending.has_alarm())
      pending.set_alarm(after(clock::now(), connection_.options().cancel_grace));
  } else if (how == urgency::at_once) {
    break_off({errc::cancelled, text("the channel was aborted, as a posted ",
                                     pending.plan().kind->name, " or its buffer was destroyed")});
  }
  notify(scheduler_);
}

void channel_state::cancel_send(operation& pending, urgency how) { cancel(sender_, pending, how); }

void channel_state::cancel_receive(operation& pending, urgency how) {
  cancel(receiver_, pending, how);
}

// The last first, so that none of them gets under way.
template <class Half>
void channel_state::cancel_those(Half& half, urgency how, auto is_meant) {
  operation_list& waiting = half.waiting();
  for (auto behind = waiting.end(); behind != waiting.begin();) {
    operation& each = *std::prev(behind);
    const bool is_first = &each == &waiting.front();
    if (is_meant(each)) {
      cancel(half, each, how);
    } else {
      --behind;
    }
    if (is_first) return;
  }
}

void channel_state::on_grace_over(operation& pending) {
  const std::string late =
      text("cancel_grace (", connection_.options().cancel_grace.count(), " ms)");
  // Not `cancelled`, which would say that the peer has none of it.
  if (sender_.is_posted(pending)) {
    return break_off(
        {errc::peer_lost, text("the peer did not stop reading a cancelled send within ", late,
                               ", and may have received it")});
  }
  break_off({errc::cancelled,
             text("the channel was aborted, as a cancelled recv was still posted after ", late)});
}

void channel_state::release_memory(const extent& memory) {
  const auto uses_it = [&](const operation& each) { return channel_half::uses(each, memory); };
  cancel_those(sender_, urgency::at_once, uses_it);
  cancel_those(receiver_, urgency::at_once, uses_it);
}

void channel_state::start_close(operation& started) {
  closers_.push_back(started);
  begin_closing();
  if (is_set(cause_) && !closers_.empty()) complete_close(started);
}

void channel_state::close_in_background() {
  const error gone(errc::cancelled, "the channel, or its context, was destroyed");
  sender_.close(gone);
  receiver_.discard(gone);
  const auto any = [](const operation&) { return true; };
  cancel_those(sender_, urgency::gracefully, any);
  cancel_those(receiver_, urgency::gracefully, any);
  begin_closing();
}

void channel_state::on_handle_released() {
  handle_life_.reset();
  close_in_background();
  on_ready();
}

void channel_state::begin_closing() {
  if (std::exchange(closing_, true)) return;
  const error closed_here(errc::closed, "the channel was closed on this side");
  sender_.close(closed_here);
  receiver_.discard(closed_here);
  if (!is_set(cause_))
    scheduler_.set(time_limit_, after(clock::now(), connection_.options().close_timeout));
  advance();
}

void channel_state::continue_closing() {
  if (connection_.is_closing() || !is_empty(sender_.waiting()) || !sender_.send_end()) return;
  sender_.send_what_is_due();
  if (!protocol_.is_in_transfer()) connection_.close();
}

void channel_state::complete_close(operation& pending) {
  if (sender_.has_lost_something() || cause_ == errc::timed_out) pending.set_failure(cause_);
  pending.succeed();
}

void channel_state::on_time_limit() {
  break_off({errc::timed_out, text("the peer did not take all that was sent within close_timeout (",
                                   connection_.options().close_timeout.count(), " ms)")});
}

// Frames and results that turn up while the connection ends still count.
void channel_state::break_off(const error& cause) {
  connection_.end(cause);
  take_in_frames();
  cause_ = is_set(receiver_.breakdown()) ? receiver_.breakdown() : cause;
  // A connection that is closing discards the peer's `end` with all else.
  if (cause_ == errc::closed && !protocol_.peer_has_ended() && !connection_.was_closed_here()) {
    cause_ = {errc::peer_lost,
              "the peer is gone without ending the channel; it was killed, or "
              "aborted the channel"};
  }
  if (connection_.was_aborted()) receiver_.discard(cause_);
  receiver_.end(cause_);
  sender_.end(cause_);
  while (!closers_.empty()) complete_close(closers_.front());
  time_limit_.cancel();
  count_as_work();
}

void channel_state::count_as_work() {
  const auto count = [](bool is_due, bool& counted, std::size_t& total) {
    if (is_due != std::exchange(counted, is_due)) total += is_due ? 1 : -1;
  };
  const bool lives = !is_set(cause_);
  count(lives && (closing_ || protocol_.is_in_transfer()), counted_as_busy_,
        scheduler_.busy_connections);
  count(lives && closing_, counted_as_closing_, scheduler_.closing_connections);
}

}  // namespace cordma::detail
