#pragma once

#include <cstddef>
#include <cstdint>

#include <cordma/lib/base/immediate_value.hpp>

namespace cordma::detail {

// A message that a link holds.
struct arrival {
  const std::byte* data = nullptr;  // null if it went into the caller's memory
  std::size_t size = 0;
  immediate_value immediate;
  std::uint32_t slot = 0;
};

}  // namespace cordma::detail
