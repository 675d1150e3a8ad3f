#pragma once

#include <cstdint>
#include <optional>

namespace cordma::detail {

// The 32 bits that may come with a message: an immediate, or else the key of an exposure that the
// message ends. Unlike a std::optional, it stays in one register.
class immediate_value {
 public:
  immediate_value() = default;
  immediate_value(std::uint32_t value) : bits_(std::uint64_t{value} << 32 | present) {}
  // No exposure has the key 0.
  static immediate_value invalidating(std::uint32_t key) {
    return from_bits(std::uint64_t{key} << 32);
  }

  // The value or the key in the high half, with bit 1 set for an immediate. `from_bits` ignores the
  // other bits.
  std::uint64_t bits() const { return bits_; }
  static immediate_value from_bits(std::uint64_t word) {
    immediate_value made;
    made.bits_ = word & (~std::uint64_t{0} << 32 | present);
    return made;
  }

  explicit operator bool() const { return (bits_ & present) != 0; }
  std::uint32_t operator*() const { return static_cast<std::uint32_t>(bits_ >> 32); }
  std::optional<std::uint32_t> to_optional() const {
    return *this ? std::optional(**this) : std::nullopt;
  }
  std::uint32_t invalidated_key() const { return *this ? 0 : **this; }  // 0 if none

 private:
  static constexpr std::uint64_t present = 2;

  std::uint64_t bits_ = 0;
};

}  // namespace cordma::detail
