#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// The news that the peer has left can overtake its confirmation of our last request.
constexpr std::chrono::milliseconds linger_after_hang_up{100};

error closed_here() { return {errc::closed, "the connection was closed on this side"}; }

}  // namespace

error no_answer_within(std::chrono::milliseconds connect_timeout) {
  return {errc::timed_out,
          text("no answer within connect_timeout (", connect_timeout.count(), " ms)")};
}

connection_handle connection_state::begin(context_state& context, std::unique_ptr<link> connecting,
                                          const connection_options& options,
                                          callback on_handshake) {
  auto* made = new connection_state(context, std::move(connecting), options, on_handshake);
  return connection_handle(
      {&context.get_scheduler(), static_cast<data_path*>(made), made->handle_life_->watch()});
}

connection_state::connection_state(context_state& context, std::unique_ptr<link> connecting,
                                   const connection_options& options, callback on_handshake)
    : data_path(context.get_scheduler(), *connecting, options.max_message_size,
                callback::to<&connection_state::on_lease_return>(this)),
      context_(context.shared_from_this()),
      scheduler_(context.get_scheduler()),
      link_(std::move(connecting)),
      options_(options),
      on_handshake_(on_handshake) {
  link_->on_ready = callback::to<&connection_state::note_news>(this);
  context.add(*this);
  note_news();  // The link may be established already.
  scheduler_.set(time_limit_, after(clock::now(), options.connect_timeout));
}

connection_state::~connection_state() {
  if (abort_requested_) scheduler_.withdraw(abort_job_);
}

void connection_state::on_ready() {
  if (upper_ == nullptr) return take_news();
  take_news();
  upper_->on_ready();
}

void connection_state::take_news() {
  if (phase_ == phase::connecting) {
    if (link_->is_established()) return finish_handshake({});
    if (is_set(link_->fault())) finish_handshake(link_->fault());
    return;
  }
  if (is_set(link_->fault())) [[unlikely]] {
    return on_fault();
  }
  outbound_.advance();
  inbound_.advance();
  if (phase_ != phase::closing || outbound_.has_undelivered()) return flush_later();
  continue_closing();
}

void connection_state::on_fault() {
  if (link_->fault() == errc::closed && traits().confirms_after_hang_up) {
    outbound_.stop(link_->fault());
    outbound_.advance();
    inbound_.advance();
    if (outbound_.has_undelivered() && link_->counters.finished != link_->counters.added) {
      if (std::exchange(lingering_, true)) return;
      return scheduler_.set(time_limit_, after(clock::now(), linger_after_hang_up));
    }
  }
  link_->shut_down();  // It may find a better explanation on the way.
  end(link_->fault());
  settle();
}

void connection_state::open_short_cuts() {
  if (phase_ == phase::ended) return;
  flush_later();
  outbound_.open_short_cut();
  inbound_.open_short_cut();
}

void connection_state::flush() {
  shut_short_cuts();
  link_->post();
  settle();
}

void connection_state::finish_handshake(error failure) {
  time_limit_.cancel();
  if (is_set(failure)) {
    handshake_failure_ = std::move(failure);
    end(handshake_failure_);
  } else {
    phase_ = phase::open;
    note_news();  // It may have ended already, too.
  }
  on_handshake_();
}

void connection_state::on_time_limit() {
  if (phase_ == phase::connecting) {
    return finish_handshake(no_answer_within(options_.connect_timeout));
  }
  end(lingering_ ? link_->fault()
                 : error(errc::timed_out,
                         text("the peer did not take all that was sent within close_timeout (",
                              options_.close_timeout.count(), " ms)")));
  settle();
}

void connection_state::start_receive(operation& started) {
  if (const slice* into = inbound::destination_of(started)) context_->record_use_of(*into);
  inbound_.start(started);
  flush_later();
}

// After a send, on a reactor that would only spin, the answer is awaited right here. That spares it
// a suspension and a turn, which take longer than a cache line does to cross between cores.
receive_slot* connection_state::borrow_answer() {
  const std::uint64_t added = link_->counters.added;
  if (std::exchange(added_at_last_wait_, added) == added || phase_ != phase::open ||
      !context_->spins() || !scheduler_.has_nothing_else_to_run() || !brief_waits_.should_try()) {
    return nullptr;
  }
  if (!context_->is_quiet_but_for(*this)) return nullptr;
  receive_slot* const lent = inbound_.lend(true);
  brief_waits_.note(lent != nullptr);
  return lent;
}

void connection_state::on_lease_return() { phase_ == phase::ended ? settle() : open_short_cuts(); }

void connection_state::start_close(operation& started) {
  begin_closing();
  if (phase_ == phase::ended) {
    complete_close(started);
  } else {
    closers_.push_back(started);
  }
  settle();
}

void connection_state::begin_closing() {
  outbound_.close(closed_here());
  inbound_.discard(closed_here());
  if (phase_ != phase::open) return;
  phase_ = phase::closing;
  ++scheduler_.closing_connections;
  if (!outbound_.has_undelivered()) return finish_closing();
  if (!lingering_) scheduler_.set(time_limit_, after(clock::now(), options_.close_timeout));
  link_->begin_close();
  flush_later();
}

// All is delivered. What is left is the peer's copy under way, whose wait the link bounds.
void connection_state::finish_closing() {
  time_limit_.cancel();
  for (auto next = exposures_.begin(); phase_ != phase::ended && next != exposures_.end();) {
    try_withdraw(*next++);
  }
  if (!exposures_.empty()) return;
  link_->shut_down();
  end(link_->counters.lost ? link_->fault() : closed_here());
}

void connection_state::continue_closing() {
  finish_closing();
  settle();
}

void connection_state::complete_close(operation& pending) {
  if (is_set(revocation_failure_)) return pending.fail(revocation_failure_);
  outbound_.start_flush(pending);
}

// The visitor takes an operation and the half that it is in, and may finish that one operation.
template <class Visitor>
void connection_state::for_each_operation(Visitor visit) {
  const auto visit_half = [&]<class Half>(Half& half) {
    for (operation_list* pending : {&half.waiting(), &half.in_flight()}) {
      for_each_removable(*pending, [&](operation& each) { visit(each, half); });
    }
  };
  visit_half(outbound_);
  visit_half(inbound_);
}

void connection_state::close_in_background() {
  if (upper_ != nullptr) return upper_->close_in_background();
  if (phase_ == phase::connecting) end(errc::cancelled);
  const error gone(errc::cancelled, "the connection, or its context, was destroyed");
  for_each_operation([&](operation& pending, auto& half) {
    if (!half.is_posted(pending)) return pending.fail(gone);
    if (!pending.has_alarm()) pending.set_alarm(after(clock::now(), options_.cancel_grace));
  });
  begin_closing();
  settle();
}

void connection_state::on_handle_released() {
  handle_life_.reset();
  close_in_background();
}

void connection_state::request_abort() {
  if (!abort_requested_.exchange(true)) scheduler_.dispatch(abort_job_);
}

void connection_state::on_abort() {
  const error cause(errc::cancelled, "the connection was aborted");
  inbound_.discard(cause);
  end(cause);
  settle();
}

void connection_state::cancel(operation& pending, bool posted, urgency how) {
  if (!posted) {
    pending.fail(pending.stop_reason());
    if (phase_ != phase::ended) note_news();  // It may have held up those behind it.
  } else if (how == urgency::gracefully) {
    if (!pending.has_alarm()) pending.set_alarm(after(clock::now(), options_.cancel_grace));
  } else if (how == urgency::at_once) {
    end({errc::cancelled, text("the connection was aborted, as a posted ",
                               pending.plan().kind->name, " was destroyed")});
    settle();
  }
}

// Its real result may yet turn up while the link is shut down, and then that wins.
void connection_state::on_grace_over(operation& pending) {
  const std::string why =
      text("the connection was aborted, as a cancelled ", pending.plan().kind->name,
           " was still posted after cancel_grace (", options_.cancel_grace.count(), " ms)");
  end({errc::cancelled, why});
  if (pending.has_failed()) pending.set_failure({pending.stop_reason(), why});
  settle();
}

void connection_state::release_memory(const extent& memory) {
  if (upper_ != nullptr) upper_->release_memory(memory);
  bool posted = false;
  for_each_operation([&](operation& pending, auto& half) {
    if (!half.uses(pending, memory)) return;
    if (half.is_posted(pending)) {
      posted = true;
    } else {
      pending.fail({errc::cancelled, "its buffer was destroyed"});
      if (phase_ != phase::ended) note_news();
    }
  });
  if (posted) {
    end({errc::cancelled, "the connection was aborted, as a posted buffer was destroyed"});
  }
  for (auto next = exposures_.begin(); phase_ != phase::ended && next != exposures_.end();) {
    exposure_state& each = *next++;
    if (each.memory == &memory) block_until([&] { return try_withdraw(each); });
  }
  settle();
}

void connection_state::add_exposure(exposure_state& granted) {
  granted.owner = this;
  exposures_.push_back(granted);
}

bool connection_state::try_revoke(exposure_state& granted) {
  const bool done = try_withdraw(granted);
  settle();
  return done;
}

// An error counts as done, since it ends the connection.
bool connection_state::try_withdraw(exposure_state& granted) {
  const result<bool> revoked = link_->revoke(granted.granted);
  if (revoked && !*revoked) return false;
  granted.unlink();
  granted.failure = revoked.error();
  if (!revoked) end(revocation_failure_ = revoked.error());
  return true;
}

void connection_state::end(const error& cause) {
  if (phase_ == phase::ended) return;
  if (std::exchange(phase_, phase::ended) == phase::closing) --scheduler_.closing_connections;
  shut_short_cuts();
  link_->shut_down();
  link_->on_ready = {};
  outbound_.end(cause);
  inbound_.end(cause);
  while (!exposures_.empty()) try_withdraw(exposures_.front());
  while (!closers_.empty()) complete_close(closers_.front());
  time_limit_.cancel();
  context_->retire(*this);
  if (upper_ != nullptr) upper_->notify(scheduler_);
}

void connection_state::settle() {
  const bool busy = phase_ != phase::ended && (phase_ == phase::closing ||
                                               outbound_.has_undelivered() || !exposures_.empty());
  if (busy != std::exchange(counted_as_busy_, busy)) {
    scheduler_.busy_connections += busy ? 1 : -1;
  }
  if (phase_ == phase::ended && !handle_life_ && inbound_.leases_held() == 0) delete this;
}

connection_stats connection_state::stats() {
  const link_counters& counters = link_->counters;
  connection_stats all = outbound_.totals();
  all.messages_received = inbound_.messages();
  all.bytes_received = inbound_.bytes();
  all.posts = counters.posts;
  all.completions = counters.completions;
  all.waiting = static_cast<std::uint32_t>(outbound_.waiting().size() + inbound_.waiting().size());
  if (phase_ != phase::ended) {
    // An idle connection's keepalive is none of the user's work.
    const std::uint64_t sent = outbound_.has_undelivered() ? counters.added - counters.finished : 0;
    all.in_flight = static_cast<std::uint32_t>(sent + inbound_.in_flight().size());
  }
  all.leases_held = static_cast<std::uint32_t>(inbound_.leases_held());
  return all;
}

}  // namespace cordma::detail
