#pragma once

#include <cstdint>

#include <cordma/lib/base/slot_table.hpp>

namespace cordma::detail {

// The fields of a wr_id. It holds no pointer, because a completion can outlive its queue pair.
struct request_id {
  static constexpr unsigned number_bits = 63 - slot_table<int>::id_bits;
  static constexpr std::uint64_t number_mask = (std::uint64_t{1} << number_bits) - 1;

  static request_id unpack(std::uint64_t word) {
    return {word >> (number_bits + 1), (word >> number_bits & 1) != 0, word & number_mask};
  }
  std::uint64_t pack() const {
    return (owner << 1 | (is_receive ? 1 : 0)) << number_bits | (number & number_mask);
  }

  std::uint64_t owner;
  bool is_receive;
  std::uint64_t number;  // a receive's slot, or the low bits of a send's number
};

}  // namespace cordma::detail
