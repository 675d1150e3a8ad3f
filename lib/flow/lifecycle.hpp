#pragma once

#include <cassert>
#include <cstdint>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// The phase of a connection, or of a protocol above one, with the cause of its end and whether
// anything that was sent is lost. Phases only advance. It does no I/O.
class lifecycle {
 public:
  bool is_opening() const { return phase_ == phase::opening; }
  bool is_open() const { return phase_ == phase::open; }
  bool is_closing() const { return phase_ == phase::closing; }
  bool has_ended() const { return phase_ == phase::ended; }
  bool was_closed_here() const { return closed_here_; }

  // Why nothing new may be sent, once that is so.
  const error& refusal() const { return refusal_; }
  // Why it has ended, once it has.
  const error& cause() const { return cause_; }
  // Why the peer lacks something that was sent, if it does.
  error loss() const { return !lost_ ? error() : has_ended() ? cause_ : refusal_; }

  void open() {
    assert(is_opening());
    phase_ = phase::open;
  }
  // Refuses what is new, unless that is refused already. True if it was open, and is now closing.
  bool begin_closing(const error& refusal) {
    if (!is_set(refusal_)) refusal_ = refusal;
    closed_here_ = true;
    if (!is_open()) return false;
    phase_ = phase::closing;
    return true;
  }
  // Refuses what is new since the peer is gone, while what is under way may still finish.
  void refuse(const error& cause) {
    if (!closed_here_) refusal_ = cause;
  }
  // False if it had ended already, and then the first cause stays.
  bool end(const error& cause) {
    if (has_ended()) return false;
    phase_ = phase::ended;
    cause_ = cause;
    refuse(cause);
    return true;
  }

  void record_loss() { lost_ = true; }
  // Gives the refusal for a send. Unless this side has closed, that send counts as lost, since
  // nothing warns of a result that the caller dropped.
  const error& refuse_send() {
    lost_ |= !closed_here_;
    return refusal_;
  }

 private:
  enum class phase : std::uint8_t { opening, open, closing, ended };

  phase phase_ = phase::opening;
  bool closed_here_ = false;
  bool lost_ = false;
  error refusal_, cause_;
};

}  // namespace cordma::detail
