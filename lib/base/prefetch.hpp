// Hints that start moving a cache line early. The address need not be valid.
#pragma once

#include <cstddef>

namespace cordma::detail {

inline void prefetch_to_read(const std::byte* place) { __builtin_prefetch(place); }

inline void prefetch_to_write(const std::byte* place) {
#if defined(__x86_64__) && !defined(__PRFCHW__)
  // The builtin would only read here. Processors that lack this instruction skip it.
  asm volatile("prefetchw %0" : : "m"(*place));
#else
  __builtin_prefetch(place, 1);
#endif
}

}  // namespace cordma::detail
