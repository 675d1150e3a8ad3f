// A frame is one message of the connection: a body, then a trailer. So a short message starts where
// its receive does, and can be lent as it is. docs/channel-protocol.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cordma::detail {

enum class frame_kind : std::uint8_t {
  // These four cost a credit.
  whole = 1,  // a message
  first,      // the start of a longer one, then its size
  part,       // more of that
  offer,      // the size of a message that can be read
  // These two share a receive, which is free again once acknowledged.
  note,   // only the trailer
  grant,  // the remote_region of the offer
  // These have a receive each.
  ack,
  end,
};

constexpr bool costs_a_credit(frame_kind kind) { return kind <= frame_kind::offer; }
constexpr bool needs_ack(frame_kind kind) {
  return kind == frame_kind::note || kind == frame_kind::grant;
}

// To an offer. Each gets `taken` or `declined` in the end.
enum class offer_answer : std::uint8_t { none, want, taken, declined };

// All but the kind takes effect before the body does.
struct frame_trailer {
  using word = std::uint32_t;
  static constexpr std::size_t size = sizeof(word);
  static constexpr word kind_bits = 0xff, ack_bit = 0x100, withdraw_bit = 0x200;
  static constexpr word unused_bits = 0xf000;
  static constexpr int answer_shift = 10, credits_shift = 16;

  static constexpr frame_trailer unpack(word bits) {
    return {static_cast<frame_kind>(bits & kind_bits), (bits & ack_bit) != 0,
            (bits & withdraw_bit) != 0, static_cast<offer_answer>(bits >> answer_shift & 3),
            bits >> credits_shift};
  }
  constexpr word pack() const {
    return static_cast<word>(kind) | (ack ? ack_bit : 0) | (withdraw ? withdraw_bit : 0) |
           static_cast<word>(answer) << answer_shift | credits << credits_shift;
  }

  frame_kind kind;
  bool ack = false;
  bool withdraw = false;  // The message under way is void.
  offer_answer answer = offer_answer::none;
  std::uint32_t credits = 0;
};

// In a `first` or an `offer`.
inline constexpr std::size_t size_field = sizeof(std::uint64_t);

}  // namespace cordma::detail
