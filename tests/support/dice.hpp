#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <random>

namespace test {

// The standard distributions differ between libraries, so a seed would not carry over with them.
class dice {
 public:
  explicit dice(std::uint64_t seed) : generator_(seed) {}

  std::uint64_t word() { return generator_(); }
  std::size_t below(std::size_t limit) { return word() % limit; }
  bool one_in(std::size_t chances) { return below(chances) == 0; }

  // Each order of magnitude is as likely as another, and both ends come up often.
  std::size_t size_up_to(std::size_t most) {
    return std::min(most, below(std::size_t{1} << below(std::bit_width(most) + 2)));
  }

  template <class Items>
  auto& one_of(Items& items) {
    return items[below(items.size())];
  }

 private:
  std::mt19937_64 generator_;
};

}  // namespace test
