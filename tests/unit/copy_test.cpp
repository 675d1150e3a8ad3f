#include <cordma/lib/base/copy.hpp>
#include <cordma/lib/flow/copy_tuner.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

namespace {

using lap_times = std::array<std::chrono::microseconds, 3>;  // in the order of copy_method

// The share of 1,000 laps that used this method, after 300 to settle. Each seventh has a pause.
double share_of_laps(copy_tuner& tuner, copy_method counted, const lap_times& times) {
  int used = 0;
  for (int lap = -300; lap < 1000; ++lap) {
    if (lap >= 0 && tuner.method() == counted) ++used;
    tuner.record_lap(times.at(static_cast<std::size_t>(tuner.method())) + (lap % 7 == 0 ? 1s : 0s));
  }
  return used / 1000.0;
}

}  // namespace

TEST_CASE("each copy moves exactly its bytes, at any size and alignment") {
  for (const auto copy :
       {+[](std::span<const std::byte> from, std::byte* to) { return copy_short(from, to); },
        &copy_past_caches}) {
    for (std::size_t size = 0; size < 400; ++size) {
      const auto from = pattern(size, size);
      for (std::size_t offset = 0; offset < 64; offset += 7) {
        std::vector<std::byte> to(offset + size + 64);
        const std::span<std::byte> all = to;
        REQUIRE(copy(from, &to[offset]) == &to[offset + size]);
        REQUIRE((holds_pattern(all.subspan(offset, size), size, size) &&
                 is_zero(all.first(offset)) && is_zero(all.last(64))));
      }
    }
  }
}

TEST_CASE("the tuner follows the fastest way to copy, and prefers the plain one") {
  copy_tuner tuner;
  CHECK(share_of_laps(tuner, copy_method::streaming, {60us, 80us, 35us}) > 0.95);
  CHECK(share_of_laps(tuner, copy_method::plain, {15us, 25us, 28us}) > 0.95);
  CHECK(share_of_laps(tuner, copy_method::prefetching, {20us, 16us, 30us}) > 0.95);
  CHECK(share_of_laps(tuner, copy_method::plain, {20us, 20us, 20us}) > 0.95);
  CHECK(share_of_laps(tuner, copy_method::plain, {20us, 19us, 19us}) > 0.95);
}
