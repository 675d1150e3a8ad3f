#include "bench/perf/histogram.hpp"

#include <algorithm>
#include <cmath>

namespace bench {

double histogram::quantile(double share) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(count_)));
  std::uint64_t index = 0;
  for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++index];
  const std::uint64_t shift = std::max<std::uint64_t>(index >> step_bits, 1) - 1;
  const std::uint64_t lowest = (index - (shift << step_bits)) << shift;
  const std::uint64_t width = std::uint64_t{1} << shift;
  return static_cast<double>(lowest) + static_cast<double>(width - 1) / 2;
}

}  // namespace bench
