// Two channel_protocols, with frames in flight between them, take random steps.
#include <deque>

#include <cordma/lib/channel/protocol.hpp>

#include "tests/support/dice.hpp"
#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

namespace {

using offer_state = channel_protocol::offer_state;

// It drives its protocol as a channel does. A message is known by its size.
struct model_side {
  model_side(const channel_terms& own, const channel_terms& peer)
      : protocol(own, peer), receives(own.window + channel_terms::reserved_receives) {}

  std::size_t held() const { return unread + lent; }

  bool write(frame_kind kind, std::vector<std::byte> frame = {}) {
    if (costs_a_credit(kind) && !protocol.has_credit()) return false;
    const frame_trailer trailer = protocol.trailer_for(kind, held());
    frame.resize(frame.size() + frame_trailer::size);
    store_little(&frame[frame.size() - frame_trailer::size], trailer.pack());
    far->inbox.push_back(std::move(frame));
    // A frame finds a receive even if it arrives at once.
    if (far->inbox.size() + far->held() > far->receives) FAIL("the receiver was not ready");
    protocol.record_sent(trailer);
    return true;
  }

  bool announce(frame_kind kind, std::size_t data) {
    std::vector<std::byte> body(data + size_field);
    store_little<std::uint64_t>(&body[data], sending);
    return write(kind, body);
  }

  bool send_what_is_due() {
    const auto kind = protocol.due_frame(held());
    if (kind != frame_kind::grant) return kind && write(*kind);
    const auto region = remote_region{0, sending, 1}.to_bytes();
    return write(*kind, {region.begin(), region.end()});
  }

  void finish_send(bool succeeded) {
    if (succeeded) confirmed.push_back(sending);
    sending = sent = 0;
    offered = stopping = copies = false;
  }

  bool go_on_sending() {
    if (sending == 0) return false;
    if (offered) return follow_offer();
    if (sending % 2 == 0 && !copies) {
      return offered = protocol.may_offer() && announce(frame_kind::offer, 0);
    }
    const std::size_t data = std::min<std::size_t>(sending - sent, 50);
    const bool went =
        sent == 0 && data != sending
            ? announce(frame_kind::first, data)
            : write(sent == 0 ? frame_kind::whole : frame_kind::part, std::vector<std::byte>(data));
    if (went) sent += data;
    if (sent == sending) finish_send(true);
    return went;
  }

  bool follow_offer() {
    if (protocol.outgoing() == offer_state::wanted) protocol.grant();
    if (protocol.outgoing() != offer_state::none) return false;
    if (protocol.was_taken() || stopping) {
      finish_send(protocol.was_taken());
    } else {
      offered = false;
      copies = true;
    }
    return true;
  }

  void cancel_send() {
    if (offered && protocol.outgoing() == offer_state::none) follow_offer();
    if (offered) protocol.withdraw_offer();
    if (sent != 0) protocol.abandon_parts();
    stopping = offered && protocol.outgoing() == offer_state::granted;
    if (!stopping) finish_send(false);
  }

  bool take_in() {
    if (inbox.empty()) return false;
    const std::vector<std::byte> frame = std::move(inbox.front());
    inbox.pop_front();
    const channel_protocol::frame_info found = protocol.take_in(frame);
    if (found.violation != nullptr) FAIL(std::string(found.violation));
    if (!costs_a_credit(found.kind)) return true;
    ++unread;
    if (found.kind != frame_kind::part) receiving = found.message_size;
    if (!protocol.is_within_message()) arrived.push_back(receiving);
    return true;
  }

  bool read(dice& chance) {
    if (unread != 0) {
      --unread;
      if (lent < protocol.most_lent() && chance.one_in(2)) ++lent;
    } else if (protocol.incoming() == offer_state::offered) {
      protocol.answer(chance.one_in(9) ? offer_answer::declined : offer_answer::want);
    } else if (protocol.incoming() == offer_state::granted) {
      // The sender's memory is there for as long as the reader may use it.
      if (!far->offered || far->sending != receiving) FAIL("it read what was given up");
      const bool finishes = !chance.one_in(protocol.is_withdrawn() ? 2 : 9);
      protocol.answer(finishes ? offer_answer::taken : offer_answer::declined);
      if (finishes) arrived.push_back(receiving);
    } else {
      return false;
    }
    return true;
  }

  void take_random_step(dice& chance) {
    const std::size_t step = chance.below(16);
    if (step < 3 && sending == 0) sending = 1 + chance.size_up_to(300);
    if (step < 5) go_on_sending();
    if (step == 5 && chance.one_in(3)) cancel_send();
    if (step == 6) lent = chance.below(lent + 1);
    if (step >= 7 && step < 10) send_what_is_due();
    if (step >= 10 && step < 13) take_in();
    if (step >= 13) read(chance);
  }

  // With its leases still held.
  bool wind_down(dice& chance) {
    return take_in() || read(chance) || go_on_sending() || send_what_is_due() ||
           (sending == 0 && !protocol.has_ended() && write(frame_kind::end));
  }

  channel_protocol protocol;
  std::size_t receives;
  model_side* far = nullptr;
  std::deque<std::vector<std::byte>> inbox;
  std::size_t unread = 0, lent = 0;
  std::size_t sending = 0, sent = 0, receiving = 0;
  bool offered = false, stopping = false, copies = false;
  std::vector<std::size_t> confirmed, arrived;
};

}  // namespace

TEST_CASE("in any order of steps a channel finds a receive, loses nothing and never stalls") {
  std::size_t messages = 0;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    dice chance(seed);
    const auto terms = [&] { return must(channel_terms::of(4 + chance.size_up_to(12), 64, 400)); };
    const channel_terms one = terms(), other = terms();
    model_side left(one, other), right(other, one);
    left.far = &right;
    right.far = &left;
    // In bursts, so that one side often gets far ahead.
    for (std::size_t burst = chance.below(60); burst != 0; --burst) {
      model_side& side = chance.one_in(2) ? left : right;
      for (std::size_t n = chance.size_up_to(40); n != 0; --n) side.take_random_step(chance);
    }
    while (left.wind_down(chance) || right.wind_down(chance)) {
    }
    REQUIRE((left.protocol.peer_has_ended() && right.protocol.peer_has_ended()));
    REQUIRE((left.confirmed == right.arrived && right.confirmed == left.arrived));
    messages += left.arrived.size();
  }
  CHECK(messages > 5000);
}
