#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cordma::detail {

// What a mesh decides about one peer, with no I/O: when to call, whose call wins, and which channel
// may send, deliver or close. Order holds since only the newest channel sends, only the oldest
// delivers, and none closes before the peer's end has come through it.
class mesh_pairing {
 public:
  // At a new channel.
  enum class attempt : std::uint8_t {
    none,
    calling,  // Our hello has no answer yet, so the call can still be dropped at no loss.
    pausing,  // The answer was `later`.
    opening,  // Either side has said `welcome`.
  };
  // A channel takes one at a time.
  enum class step : std::uint8_t { none, send, end, close };

  // The second is for a peer that is done with the first before this side has read all of it.
  static constexpr std::size_t most_channels = 2;

  attempt present_attempt() const { return attempt_; }
  // If true, the call must be made.
  bool take_call(bool has_sends);
  // Whether to welcome it. If so, it takes the place of our own call.
  bool on_hello(bool own_call_wins);
  void on_answer(bool is_welcome) { attempt_ = is_welcome ? attempt::opening : attempt::pausing; }
  // It has failed or was dropped, or the pause is over.
  void end_attempt() { attempt_ = attempt::none; }
  void on_opened();

  // They are numbered from the oldest.
  std::size_t channels() const { return count_; }
  // What that channel must begin now, if anything.
  step take_step(std::size_t index, bool has_sends);
  step step_under_way(std::size_t index) const { return channels_[index].under_way; }
  void on_step_done(std::size_t index, bool is_broken);
  bool is_broken(std::size_t index) const { return channels_[index].broken; }

  // These three are about the oldest.
  bool may_receive() const { return count_ != 0 && !channels_[0].drained; }
  void on_drained() { channels_[0].drained = true; }  // to the peer's end, or to an error
  // True if it has closed, and is now forgotten.
  bool take_closed();

  // Whether the newest takes new messages.
  bool is_open() const;
  bool may_retire(bool has_sends) const { return count_ == 1 && is_open() && !has_sends; }
  void retire() { channels_[count_ - 1].retiring = true; }

  // For good. Once the sends are out, channels close without waiting for the peer's end.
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
