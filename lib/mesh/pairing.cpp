#include <utility>

#include <cordma/lib/mesh/pairing.hpp>

namespace cordma::detail {

// Only with no channel left, so that the peer has all that went before, and holds at most one.
bool mesh_pairing::take_call(bool has_sends) {
  if (!has_sends || attempt_ != attempt::none || count_ != 0) return false;
  attempt_ = attempt::calling;
  return true;
}

// The hello may be of a call that was dropped since, so it changes nothing for the channels.
bool mesh_pairing::on_hello(bool own_call_wins) {
  if (attempt_ == attempt::opening || count_ == most_channels ||
      (attempt_ == attempt::calling && own_call_wins)) {
    return false;
  }
  attempt_ = attempt::opening;
  return true;
}

void mesh_pairing::on_opened() {
  if (count_ != 0) retire();
  channels_[count_++] = {};
  attempt_ = attempt::none;
}

mesh_pairing::step mesh_pairing::take_step(std::size_t index, bool has_sends) {
  channel_phase& phase = channels_[index];
  if (phase.under_way != step::none || phase.closed) return step::none;
  if (phase.drained || (leaving_ && !has_sends)) return phase.under_way = step::close;
  if (phase.broken || phase.ended) return step::none;
  if (phase.retiring) return phase.under_way = step::end;
  if (!has_sends || channels_[0].under_way == step::send) return step::none;
  return phase.under_way = step::send;
}

void mesh_pairing::on_step_done(std::size_t index, bool is_broken) {
  channel_phase& phase = channels_[index];
  const step done = std::exchange(phase.under_way, step::none);
  phase.broken |= is_broken;
  phase.ended |= done == step::end;
  phase.closed = done == step::close;
}

bool mesh_pairing::take_closed() {
  if (count_ == 0 || !channels_[0].closed) return false;
  channels_[0] = channels_[1];
  --count_;
  return true;
}

bool mesh_pairing::is_open() const {
  if (count_ == 0 || leaving_) return false;
  const channel_phase& newest = channels_[count_ - 1];
  return !newest.retiring && !newest.drained && !newest.broken;
}

}  // namespace cordma::detail
