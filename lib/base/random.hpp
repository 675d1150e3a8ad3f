#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>

namespace cordma::detail {

// Returns random bits from the kernel, so that a forked child never repeats its parent's.
inline std::uint64_t random_word() {
  std::uint64_t word = 0;
  while (::getrandom(&word, sizeof word, 0) < 0 && errno == EINTR) {
  }
  return word;
}

}  // namespace cordma::detail
