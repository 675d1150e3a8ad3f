#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/channel/frame.hpp>
#include <cordma/lib/channel/hello.hpp>
#include <cordma/lib/memory/remote_region.hpp>

namespace cordma::detail {

// The state machine of one side of a channel, after the hellos. It does no I/O and owns no buffers.
// It decides which frame may be sent and what its trailer says, and checks the peer's frames.
// Credits reserve a receive at the peer for each frame, so no frame meets a receiver-not-ready.
class channel_protocol {
 public:
  enum class offer_state : std::uint8_t {
    none,
    offered,
    wanted,
    granted,  // The receiver may be reading.
  };

  // The result of checking one of the peer's frames.
  struct frame_info {
    const char* violation = nullptr;  // If set, ignore the other fields and end the channel.
    bool voids_message = false;       // Drop the message under way before using this frame.
    frame_kind kind{};
    std::size_t data_size = 0;       // of the message's bytes, at the start of the frame
    std::uint64_t message_size = 0;  // in a frame that begins one
  };

  channel_protocol(const channel_terms& own, const channel_terms& peer)
      : own_(own), peer_(peer), credits_(peer.window) {}

  std::uint64_t max_message_size() const {
    return std::min(own_.max_message_size, peer_.max_message_size);
  }
  std::size_t max_body_size() const {
    return std::min(own_.frame_size, peer_.frame_size) - frame_trailer::size;
  }
  std::size_t max_short_message() const {
    return std::min<std::uint64_t>(max_body_size(), max_message_size());
  }
  std::uint32_t window() const { return own_.window; }
  // This many frames may be held indefinitely, and the peer still gets credits.
  std::uint32_t most_lent() const { return own_.window / 2; }

  // Sending. `held` counts the peer's frames whose receives are not yet posted again.
  bool has_credit() const { return credits_ != 0; }
  bool may_offer() const { return outgoing_ == offer_state::none; }
  bool has_ended() const { return ended_; }
  frame_trailer trailer_for(frame_kind kind, std::size_t held) const {
    return {kind, ack_due_, withdraw_due_, answer_due_, owed(held)};
  }
  void record_sent(const frame_trailer& sent) {
    in_use_ -= sent.credits;
    ack_due_ = withdraw_due_ = false;
    answer_due_ = offer_answer::none;
    if (costs_a_credit(sent.kind)) --credits_;
    if (sent.kind >= frame_kind::offer) [[unlikely]] {
      record_sent_without_data(sent.kind);
    }
  }
  // The control frame that must be sent now, if any. Send data frames first, because their trailers
  // carry the same information.
  std::optional<frame_kind> due_frame(std::size_t held) const {
    if (!awaits_ack_) {
      if (grant_due_) return frame_kind::grant;
      const bool credits_due = owed(held) >= own_.window - most_lent() && !peer_ended_;
      if (credits_due || withdraw_due_ || answer_due_ != offer_answer::none) {
        return frame_kind::update;
      }
    }
    return ack_due_ ? std::optional(frame_kind::ack) : std::nullopt;
  }

  // Our own message under way.
  offer_state outgoing() const { return outgoing_; }
  // Valid for the last offer, once `outgoing` is `none` again.
  bool was_taken() const { return taken_; }
  void grant() { grant_due_ = true; }  // Call it when the offer is `wanted`.
  // The peer may still take an offer that was granted. After any other is withdrawn, frames may
  // follow at once.
  void withdraw_offer();
  void abandon_parts() { withdraw_due_ = true; }

  // Receiving.
  frame_info take_in(std::span<const std::byte> frame);
  // The fast path of `take_in`, for a whole message whose trailer has only credits. For any other
  // frame it changes nothing and returns false.
  bool take_in_plain(std::span<const std::byte> frame) {
    const std::size_t size = frame.size() - frame_trailer::size;  // It wraps if too short.
    if (size > std::min<std::uint64_t>(own_.max_message_size, channel_terms::largest_frame)) {
      return false;
    }
    return !is_within_message() && take_plain_trailer(frame_kind::whole, &frame[size]);
  }
  // The same for a `part`.
  bool take_in_plain_part(std::span<const std::byte> frame) {
    const std::size_t size = frame.size() - frame_trailer::size;
    if (frame.size() <= frame_trailer::size || size > missing_) return false;
    if (!take_plain_trailer(frame_kind::part, &frame[size])) return false;
    missing_ -= size;
    return true;
  }
  bool has_starved_peer() const { return in_use_ == own_.window; }  // The peer has no credit left.
  bool peer_has_ended() const { return peer_ended_; }
  bool is_within_message() const { return missing_ != 0 || incoming_ != offer_state::none; }

  // The peer's offer.
  offer_state incoming() const { return incoming_; }
  const remote_region& granted_region() const { return granted_; }
  // The peer withdrew a granted offer: stop reading, and answer.
  bool is_withdrawn() const { return withdrawn_; }
  // Except for `want`, answer only when no read is in flight.
  void answer(offer_answer given);
  bool owes_taken() const { return answer_due_ == offer_answer::taken; }
  // Whether the peer's send depends on this side's progress, even if no local operation waits.
  bool is_in_transfer() const { return incoming_ >= offer_state::wanted || owes_taken(); }

 private:
  std::uint32_t owed(std::size_t held) const { return in_use_ - static_cast<std::uint32_t>(held); }
  bool take_plain_trailer(frame_kind kind, const std::byte* trailer) {
    const auto bits = load_little<frame_trailer::word>(trailer);
    const std::uint32_t credits = bits >> frame_trailer::credits_shift;
    if (bits != frame_trailer{.kind = kind, .credits = credits}.pack() ||
        credits > peer_.window - credits_ || in_use_ == own_.window || peer_ended_) {
      return false;
    }
    credits_ += credits;
    ++in_use_;
    return true;
  }
  void record_sent_without_data(frame_kind kind);
  // Each of these returns the violation, or null.
  const char* take_trailer(const frame_trailer& trailer, frame_info& found);
  const char* take_answer(offer_answer given);
  const char* take_data(std::span<const std::byte> body, frame_info& found);
  const char* take_control(std::span<const std::byte> body, const frame_trailer& trailer);
  const char* take_grant(std::span<const std::byte> body);

  channel_terms own_, peer_;
  std::uint32_t credits_;
  std::uint32_t in_use_ = 0;  // the peer's frames that came, and whose credits are not yet returned
  bool ack_due_ = false, withdraw_due_ = false, grant_due_ = false;
  offer_answer answer_due_ = offer_answer::none;
  bool awaits_ack_ = false;
  bool ended_ = false, peer_ended_ = false;

  offer_state outgoing_ = offer_state::none;
  bool taken_ = false;

  std::uint64_t missing_ = 0;  // bytes of a message that comes in parts
  offer_state incoming_ = offer_state::none;
  std::uint64_t offered_size_ = 0;
  remote_region granted_;
  bool withdrawn_ = false;
};

}  // namespace cordma::detail
