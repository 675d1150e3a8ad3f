// The parts of cordma-perf whose mistakes a run would not show.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <vector>

#include "bench/common/pattern.hpp"
#include "bench/common/units.hpp"
#include "bench/perf/histogram.hpp"

using namespace bench;
using namespace std::chrono_literals;

TEST_CASE("a histogram is exact for short times, and within 0.4% for all others") {
  for (const std::int64_t time : {0L, 1L, 255L, 256L, 257L, 1000L, 123'456'789L, INT64_MAX}) {
    histogram times;
    times.add(std::chrono::nanoseconds(time));
    const auto exact = static_cast<double>(time);
    CHECK(std::abs(times.quantile(0.5) - exact) <= (time < 256 ? 0 : exact * 0.004));
  }
}

TEST_CASE("quantiles go by rank") {
  histogram times;
  for (int i = 0; i < 500; ++i) times.add(10ns);
  for (int i = 0; i < 490; ++i) times.add(20ns);
  for (int i = 0; i < 9; ++i) times.add(30ns);
  times.add(200ns);
  CHECK(times.quantile(0.5) == 10);
  CHECK(times.quantile(0.99) == 20);
  CHECK(times.quantile(0.999) == 30);
  CHECK(times.quantile(1) == 200);
  CHECK(times.mean() == doctest::Approx(15.27));
}

TEST_CASE("a pattern shows a change in any byte, its number or its size") {
  std::vector<std::byte> bytes(29);
  fill_pattern(bytes, 7);
  CHECK(is_pattern(bytes, 29, 7));
  CHECK(is_message(bytes, 29, 7));
  CHECK(!is_pattern(bytes, 29, 8));
  CHECK(!is_pattern(bytes, 28, 7));
  for (std::byte& each : bytes) {
    each ^= std::byte{16};
    CHECK(!is_pattern(bytes, 29, 7));
    each ^= std::byte{16};
  }
}

TEST_CASE("sizes and times are read as people type them") {
  using sizes = std::vector<std::size_t>;
  CHECK(read_sizes("64,4K,1M") == sizes{64, 4096, 1 << 20});
  CHECK(read_sizes(" 064 B, 4 kib ,1mb\r") == sizes{64, 4096, 1 << 20});
  CHECK(read_sizes("8..32, 100 .. 300") == sizes{8, 16, 32, 100, 200, 300});
  CHECK(read_sizes("1..18446744073709551615").size() == 65);
  CHECK(read_time("0") == 0ns);
  CHECK(read_time("1.5s") == 1500ms);
  CHECK(read_time(" 50 US ") == 50us);
  CHECK(read_time("2min") == 120s);
}
