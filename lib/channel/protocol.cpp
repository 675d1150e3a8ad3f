#include <utility>

#include <cordma/lib/channel/bundle.hpp>
#include <cordma/lib/channel/protocol.hpp>

namespace cordma::detail {

void channel_protocol::record_sent_without_data(frame_kind kind) {
  awaits_ack_ |= needs_ack(kind);
  ended_ |= kind == frame_kind::end;
  if (kind == frame_kind::offer) {
    outgoing_ = offer_state::offered;
    taken_ = false;
  } else if (kind == frame_kind::grant) {
    outgoing_ = offer_state::granted;
    grant_due_ = false;
  }
}

void channel_protocol::withdraw_offer() {
  grant_due_ = false;
  withdraw_due_ |= outgoing_ != offer_state::none;
}

void channel_protocol::answer(offer_answer given) {
  answer_due_ = given;  // This replaces a `want` that has not been sent yet.
  incoming_ = given == offer_answer::want ? offer_state::wanted : offer_state::none;
  withdrawn_ = false;
}

channel_protocol::frame_info channel_protocol::take_in(std::span<const std::byte> frame) {
  if (take_in_plain(frame)) {
    const std::size_t size = frame.size() - frame_trailer::size;
    return {.kind = frame_kind::whole, .data_size = size, .message_size = size};
  }
  if (frame.size() < frame_trailer::size) return {"a frame is too short for its trailer"};
  const auto body = frame.first(frame.size() - frame_trailer::size);
  const auto bits = load_little<frame_trailer::word>(&frame[body.size()]);
  const auto trailer = frame_trailer::unpack(bits);
  if ((bits & frame_trailer::unused_bits) != 0 || trailer.kind < frame_kind::whole ||
      trailer.kind > frame_kind::bundle) {
    return {"a frame is of no known kind"};
  }
  frame_info found{.kind = trailer.kind};
  found.violation = take_trailer(trailer, found);
  if (found.violation != nullptr) return found;
  found.violation =
      costs_a_credit(trailer.kind) ? take_data(body, found) : take_control(body, trailer);
  return found;
}

const char* channel_protocol::take_trailer(const frame_trailer& trailer, frame_info& found) {
  if (trailer.credits > peer_.window - credits_) return "it returned credits that it never had";
  credits_ += trailer.credits;
  if (trailer.ack && !std::exchange(awaits_ack_, false)) return "it acknowledged nothing";
  // With no message under way, the withdrawal has crossed our answer.
  if (trailer.withdraw && incoming_ == offer_state::granted) {
    withdrawn_ = true;
  } else if (trailer.withdraw && is_within_message()) {
    found.voids_message = true;
    missing_ = 0;
    if (incoming_ != offer_state::none) answer(offer_answer::declined);
  }
  return trailer.answer == offer_answer::none ? nullptr : take_answer(trailer.answer);
}

const char* channel_protocol::take_answer(offer_answer given) {
  if (outgoing_ == offer_state::none ||
      (given == offer_answer::want && outgoing_ != offer_state::offered) ||
      (given == offer_answer::taken && outgoing_ != offer_state::granted)) {
    return "it answered an offer out of turn";
  }
  outgoing_ = given == offer_answer::want ? offer_state::wanted : offer_state::none;
  taken_ = given == offer_answer::taken;
  grant_due_ = false;
  return nullptr;
}

const char* channel_protocol::take_data(std::span<const std::byte> body, frame_info& found) {
  if (peer_ended_) return "it sent data after its end";
  if (in_use_ == own_.window) return "it sent without a credit";
  ++in_use_;
  found.message_size = found.data_size = body.size();
  if (found.kind == frame_kind::part) {
    if (body.empty() || body.size() > missing_) return "a part does not fit its message";
    missing_ -= body.size();
    return nullptr;
  }
  if (is_within_message()) return "it began a message within another";
  if (found.kind == frame_kind::bundle) {
    const std::size_t largest = std::min<std::uint64_t>(largest_bundled, own_.max_message_size);
    return is_bundle(body, largest) ? nullptr : "a bundle holds no whole, short messages";
  }
  if (found.kind != frame_kind::whole) {
    if (body.size() < size_field) return "a frame is too short for its size";
    found.data_size -= size_field;
    found.message_size = load_little<std::uint64_t>(&body[found.data_size]);
    if (found.message_size <= found.data_size) return "it announced too small a size";
  }
  if (found.message_size > own_.max_message_size) {
    return "it announced a message larger than this side's max_message_size";
  }
  if (found.kind == frame_kind::first) missing_ = found.message_size - found.data_size;
  if (found.kind != frame_kind::offer) return nullptr;
  if (found.data_size != 0) return "an offer has data";
  if (answer_due_ != offer_answer::none) return "it made an offer before the last was answered";
  incoming_ = offer_state::offered;
  offered_size_ = found.message_size;
  return nullptr;
}

const char* channel_protocol::take_control(std::span<const std::byte> body,
                                           const frame_trailer& trailer) {
  if (needs_ack(trailer.kind) && std::exchange(ack_due_, true)) {
    return "it did not wait for an acknowledgement";
  }
  if (trailer.kind == frame_kind::grant) return take_grant(body);
  if (!body.empty()) return "a frame has a body that its kind has not";
  if (trailer.kind == frame_kind::ack && !trailer.ack) return "an ack acknowledges nothing";
  if (trailer.kind == frame_kind::end &&
      (is_within_message() || std::exchange(peer_ended_, true))) {
    return "it ended twice, or within a message";
  }
  return nullptr;
}

const char* channel_protocol::take_grant(std::span<const std::byte> body) {
  const auto region = remote_region::from_bytes(body);
  if (!region) return "a grant holds no region";
  if (incoming_ == offer_state::none) return nullptr;  // It has crossed our `declined`.
  if (incoming_ != offer_state::wanted || answer_due_ != offer_answer::none ||
      region->length != offered_size_) {
    return "it granted what was not wanted";
  }
  granted_ = *region;
  incoming_ = offer_state::granted;
  return nullptr;
}

}  // namespace cordma::detail
