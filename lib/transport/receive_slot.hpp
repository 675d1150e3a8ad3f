#pragma once

#include <cstddef>
#include <cstdint>

#include <cordma/lib/base/immediate_value.hpp>

namespace cordma::detail {

class lease_owner;

// A message that a link holds.
struct alignas(64) receive_slot {
  const std::byte* data = nullptr;  // null if it went into the caller's memory
  std::size_t size = 0;
  immediate_value immediate;
  std::uint32_t slot = 0;        // its place among the link's slots
  receive_slot* next = nullptr;  // in a list of the link's
  void* request = nullptr;       // for the link
  lease_owner* owner = nullptr;  // for the code above the seam
};

}  // namespace cordma::detail
