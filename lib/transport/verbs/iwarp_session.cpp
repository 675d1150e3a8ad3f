#include <algorithm>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/verbs/iwarp_session.hpp>

namespace cordma::detail {
namespace {

using signal_kind = iwarp_send_queue::signal;

constexpr std::chrono::seconds last_repeat{1};
constexpr std::chrono::microseconds first_ask_delay{20};
constexpr std::chrono::microseconds longest_ask_delay{5000};
// More than one, so that a reactor which was itself held up polls before it gives the peer up.
constexpr int checks_in_a_silence = 4;

}  // namespace

iwarp_session::iwarp_session(iwarp_status status, timer_queue& timers, std::size_t max_transfer,
                             hooks link)
    : status_(std::move(status)),
      timers_(timers),
      link_(link),
      silence_limit_(longest_silence *
                     std::max<std::size_t>(max_transfer / iwarp_pacing::longest_run, 1)) {}

iwarp_hello iwarp_session::own_hello(bool shares_receives) const {
  return {status_.place(), shares_receives ? std::nullopt : std::optional(status_.receives())};
}

// iWARP lets a server send only after its client has. A cordma server waits for `ready`.
void iwarp_session::begin(const iwarp_send_queue::shape& limits, const device& adapter,
                          const std::optional<iwarp_hello>& peer, bool is_client) {
  sends_.emplace(limits, adapter, status_, peer);
  peer_is_cordma_ = peer.has_value();
  if (!is_client) return;
  if (peer_is_cordma_) sends_->add(signal_kind::ready);
  timers_.set_after(repeat_, repeat_delay_);
}

// A Soft-iWARP server overlooks what arrives while it is still accepting, until more follows.
void iwarp_session::repeat_first_words() {
  if (has_heard_ || has_disconnected()) return;
  sends_->add(signal_kind::nothing);
  repeat_delay_ *= 2;
  if (repeat_delay_ <= last_repeat) timers_.set_after(repeat_, repeat_delay_);
  link_.post();
}

result<ibv_send_wr*> iwarp_session::take_chain(const ibv_send_wr* added) {
  if (!sends_ || has_disconnected()) return nullptr;
  sends_->add(added);
  const std::uint64_t posted_before = sends_->posted();
  const bool may_ask = asks_now_;
  auto chain = sends_->take_chain(may_ask);
  if (sends_->posted() != posted_before) {
    ask_.cancel();
    ask_delay_ = {};
    asks_now_ = true;
  } else if (chain && *chain != nullptr) {
    asks_now_ = false;
  }
  if (sends_->is_starved() && !ask_.is_set()) plan_asking_for_credits();
  if (sends_->awaits_the_peer() && !watch_.is_set()) {
    silent_checks_ = 0;
    timers_.set_after(watch_, silence_limit_ / checks_in_a_silence);
  }
  return chain;
}

void iwarp_session::plan_asking_for_credits() {
  ask_delay_ = std::clamp(2 * ask_delay_, first_ask_delay, longest_ask_delay);
  timers_.set_after(ask_, ask_delay_);
}

void iwarp_session::ask_for_credits() {
  asks_now_ = true;
  link_.post();
}

result<std::optional<std::uint64_t>> iwarp_session::on_completion(const ibv_wc& entry) {
  if (!sends_) return std::nullopt;
  has_heard_ |= peer_is_cordma_;  // Otherwise it may show only that TCP has taken a request.
  has_progressed_ = true;
  return sends_->on_completion(entry);
}

void iwarp_session::check_progress() {
  silent_checks_ = std::exchange(has_progressed_, false) ? 0 : silent_checks_ + 1;
  if (!sends_->awaits_the_peer()) return;
  if (silent_checks_ == checks_in_a_silence) return link_.on_silence();
  timers_.set_after(watch_, silence_limit_ / checks_in_a_silence);
}

// The peer's confirmation of its last message has reached us by the end of the first round trip,
// and our answer has left by the end of the second.
bool iwarp_session::take_leave() {
  if (has_disconnected() || !sends_->is_idle()) return false;
  if (!peer_is_cordma_ || leave_ == leave::last_round) {
    leave_ = leave::disconnected;
    return true;
  }
  const bool is_first = leave_ == leave::not_begun;
  sends_->add(is_first ? signal_kind::farewell : signal_kind::nothing);
  leave_ = is_first ? leave::farewell : leave::last_round;
  return false;
}

error iwarp_session::explain_hang_up(bool receives_are_used_up, bool device_saw_a_fault) const {
  const bool had_access = sends_ && sends_->has_unfinished_access();
  const bool may_be_overrun = receives_are_used_up && !peer_is_cordma_;
  if (status_.has_farewell() || has_disconnected() ||
      (!peer_is_cordma_ && !had_access && !may_be_overrun && !device_saw_a_fault)) {
    return {errc::closed, "the peer closed the connection"};
  }
  const char* const cause =
      may_be_overrun ? "all receives were in use, so the peer has probably overrun this side; it "
                       "must have no more than recv_depth messages unread"
      : had_access ? "a read or write was under way, so its key, bounds or rights may be wrong, or "
                     "its exposure revoked; or else the peer was killed, or aborted"
                   : "the peer was killed or aborted, or it reached for memory that is not exposed "
                     "to it, or a message was too long or overran shared_receive_memory";
  return {errc::peer_lost, text("the connection broke, and iWARP does not say why: ", cause)};
}

error iwarp_session::explain_silence() const {
  return {errc::peer_lost, text("the peer has answered nothing for ", silence_limit_.count(),
                                " ms; check the link and the peer's host")};
}

}  // namespace cordma::detail
