#include "bench/common/pattern.hpp"

namespace bench {
namespace {

std::uint64_t stored_word_at(std::size_t offset, std::uint64_t number) {
  const std::uint64_t mixed = number * 0x9e3779b97f4a7c15 + offset * 0xd1b54a32d192ed03;
  return htole64(offset == 0 ? number : mixed ^ (mixed >> 32));
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t number) {
  const std::size_t whole = bytes.size() - bytes.size() % word_size;
  for (std::size_t offset = 0; offset < whole; offset += word_size) {
    const std::uint64_t word = stored_word_at(offset, number);
    std::memcpy(bytes.data() + offset, &word, word_size);
  }
  const std::uint64_t tail = stored_word_at(whole, number);
  std::memcpy(bytes.data() + whole, &tail, bytes.size() - whole);
}

bool is_pattern(std::span<const std::byte> bytes, std::size_t size, std::uint64_t number) {
  if (bytes.size() != size) return false;
  const std::size_t whole = size - size % word_size;
  for (std::size_t offset = 0; offset < whole; offset += word_size) {
    const std::uint64_t word = stored_word_at(offset, number);
    if (std::memcmp(bytes.data() + offset, &word, word_size) != 0) return false;
  }
  const std::uint64_t tail = stored_word_at(whole, number);
  return std::memcmp(bytes.data() + whole, &tail, size - whole) == 0;
}

}  // namespace bench
