#pragma once

#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace kv {

// The value of a flag, if it is in range.
inline std::size_t within(const std::string& flag, std::size_t value, std::size_t least,
                          std::size_t most) {
  if (value >= least && value <= most) return value;
  throw std::invalid_argument(flag + " must be from " + std::to_string(least) + " to " +
                              std::to_string(most));
}

inline std::chrono::milliseconds time_limit(std::size_t milliseconds) {
  return std::chrono::milliseconds(within("--timeout-ms", milliseconds, 1, 3'600'000));
}

}  // namespace kv
