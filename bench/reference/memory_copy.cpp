#include <array>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "bench/common/pacer.hpp"
#include "bench/common/pattern.hpp"
#include "bench/reference/references.hpp"

namespace bench {
namespace {

// Aligned as the buffers of a write are.
struct alignas(4096) mebibyte {
  std::array<std::byte, 1 << 20> bytes;
};

timing copy_pattern(mebibyte& from, mebibyte& to, std::uint64_t pattern,
                    std::chrono::nanoseconds time) {
  fill_pattern(from.bytes, pattern);
  // Through a volatile pointer, so that the compiler can neither drop a copy nor use its own.
  void* (*volatile const copy)(void*, const void*, std::size_t) = std::memcpy;
  std::uint64_t copies = 0;
  pacer pace(time);
  do {
    copy(&to, &from, sizeof(to));
    ++copies;
  } while (pace.goes_on());
  const timing found{copies, pace.elapsed()};
  if (!is_pattern(to.bytes, sizeof(to), pattern)) throw std::runtime_error("the copy differs");
  return found;
}

}  // namespace

timing time_memcpy(std::chrono::nanoseconds time) {
  const auto from = std::make_unique<mebibyte>();
  const auto to = std::make_unique<mebibyte>();
  copy_pattern(*from, *to, 1, time / 10);
  return copy_pattern(*from, *to, 2, time);
}

}  // namespace bench
