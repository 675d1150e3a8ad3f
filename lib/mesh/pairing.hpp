#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace cordma::detail {

// The state machine of a mesh for one peer. It does no I/O. It decides when to connect, whose
// attempt wins if both sides connect at once, and which channel may send, deliver or close.
// Messages stay in order because only the newest channel sends, only the oldest delivers, and none
// closes before the peer's end has arrived on it.
class mesh_pairing {
 public:
  // The progress of the attempt to open a new channel.
  enum class attempt : std::uint8_t {
    none,
    connecting,  // Our hello has no answer yet, so dropping the attempt loses nothing.
    pausing,     // The answer was `later`.
    opening,     // Either side has answered `accept`.
  };
  // The operations on a channel, of which it runs one at a time.
  enum class step : std::uint8_t { none, send, end, close };

  // A second channel is needed when the peer has finished with the first before we have read all of
  // it.
  static constexpr std::size_t most_channels = 2;

  attempt present_attempt() const { return attempt_; }
  // Returns true if the mesh must now connect. It connects only when no channel is left, so that
  // the peer has all earlier messages and holds at most one channel.
  bool begin_connect(bool has_sends) {
    if (!has_sends || attempt_ != attempt::none || count_ != 0) return false;
    attempt_ = attempt::connecting;
    return true;
  }

  // Returns whether to accept the peer's attempt, which then replaces our own. The peer may have
  // dropped that attempt since, so the existing channels do not change.
  bool on_hello(bool own_attempt_wins) {
    if (attempt_ == attempt::opening || count_ == most_channels ||
        (attempt_ == attempt::connecting && own_attempt_wins)) {
      return false;
    }
    attempt_ = attempt::opening;
    return true;
  }

  void on_answer(bool is_accepted) { attempt_ = is_accepted ? attempt::opening : attempt::pausing; }
  // The attempt has failed or was dropped, or the pause is over.
  void end_attempt() { attempt_ = attempt::none; }
  void on_opened() {
    if (count_ != 0) retire();
    channels_[count_++] = {};
    attempt_ = attempt::none;
  }

  // Channels are numbered from the oldest.
  std::size_t channels() const { return count_; }
  // What that channel must begin now, if anything.
  step take_step(std::size_t index, bool has_sends) {
    channel_phase& phase = channels_[index];
    if (phase.under_way != step::none || phase.closed) return step::none;
    if (phase.drained || (leaving_ && !has_sends)) return phase.under_way = step::close;
    if (phase.broken || phase.ended) return step::none;
    if (phase.retiring) return phase.under_way = step::end;
    if (!has_sends || channels_[0].under_way == step::send) return step::none;
    return phase.under_way = step::send;
  }

  step step_under_way(std::size_t index) const { return channels_[index].under_way; }
  void on_step_done(std::size_t index, bool is_broken) {
    channel_phase& phase = channels_[index];
    const step done = std::exchange(phase.under_way, step::none);
    phase.broken |= is_broken;
    phase.ended |= done == step::end;
    phase.closed = done == step::close;
  }

  bool is_broken(std::size_t index) const { return channels_[index].broken; }

  // These three concern the oldest channel.
  bool may_receive() const { return count_ != 0 && !channels_[0].drained; }
  void on_drained() { channels_[0].drained = true; }  // to the peer's end, or to an error
  // Returns true, and forgets the channel, if it has closed.
  bool take_closed() {
    if (count_ == 0 || !channels_[0].closed) return false;
    channels_[0] = channels_[1];
    --count_;
    return true;
  }

  // Whether the newest channel accepts new messages.
  bool is_open() const {
    if (count_ == 0 || leaving_) return false;
    const channel_phase& newest = channels_[count_ - 1];
    return !newest.retiring && !newest.drained && !newest.broken;
  }

  bool may_retire(bool has_sends) const { return count_ == 1 && is_open() && !has_sends; }
  void retire() { channels_[count_ - 1].retiring = true; }

  // Leaving is final. Once the sends are out, channels close without waiting for the peer's end.
  void leave() { leaving_ = true; }
  bool is_leaving() const { return leaving_; }

 private:
  struct channel_phase {
    step under_way = step::none;
    bool retiring = false, ended = false, drained = false, broken = false, closed = false;
  };

  std::array<channel_phase, most_channels> channels_;
  std::size_t count_ = 0;
  attempt attempt_ = attempt::none;
  bool leaving_ = false;
};

}  // namespace cordma::detail
