// Copies for the cases in which memcpy is not the fastest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace cordma::detail {

// For a message that is likely to be so short that a call would cost as much as the copy.
[[gnu::always_inline]] inline std::byte* copy_short(std::span<const std::byte> from,
                                                    std::byte* to) {
  constexpr std::size_t half = 32;
  const std::size_t size = from.size();
  if (size - half <= half) {
    std::memcpy(to, from.data(), half);
    std::memcpy(to + size - half, from.data() + size - half, half);
  } else if (size == sizeof(std::uint32_t)) {
    std::memcpy(to, from.data(), sizeof(std::uint32_t));
  } else if (size != 0) {
    std::memcpy(to, from.data(), size);
  }
  return to + size;
}

// Writes whole cache lines straight to memory where the processor can, so that none has to be
// fetched from another core first. Later stores are seen after these.
inline std::byte* copy_past_caches(std::span<const std::byte> from, std::byte* to) {
#ifdef __x86_64__
  constexpr std::size_t line = 64;
  if (from.size() >= 4 * line) {
    std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % line;
    std::memcpy(to, from.data(), at);
    for (const std::size_t end = from.size() - (from.size() - at) % line; at != end;
         at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + at)));
    }
    copy_short(from.subspan(at), to + at);
    _mm_sfence();
    return to + from.size();
  }
#endif
  return copy_short(from, to);
}

}  // namespace cordma::detail
