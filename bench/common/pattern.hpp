// The data that the benchmarks move, and how it is checked.
#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace bench {

inline constexpr std::size_t word_size = sizeof(std::uint64_t);

// The first 8 bytes, little-endian.
inline std::uint64_t load_word(std::span<const std::byte> bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data(), word_size);
  return le64toh(word);
}

inline void store_word(std::span<std::byte> bytes, std::uint64_t value) {
  const std::uint64_t word = htole64(value);
  std::memcpy(bytes.data(), &word, word_size);
}

// The check that is cheap enough for a timed loop.
inline bool is_message(std::span<const std::byte> bytes, std::size_t size, std::uint64_t number) {
  return bytes.size() == size && load_word(bytes) == number;
}

// A pattern starts with its number. The rest depends on that and on the place, so that stale and
// shifted data both show.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t number);
bool is_pattern(std::span<const std::byte> bytes, std::size_t size, std::uint64_t number);

}  // namespace bench
