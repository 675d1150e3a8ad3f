#include <algorithm>
#include <array>

#include <cordma/lib/base/first_line.hpp>
#include <cordma/lib/error/mapping_limit.hpp>

namespace cordma::detail {
namespace {

// The call that failed, or another thread, may have released a few since.
constexpr std::size_t mappings_released_since = 64;

// It allocates nothing, since a large allocation would need a mapping.
std::size_t count_mappings() {
  const file_descriptor listing(::open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> bytes{};
  std::size_t lines = 0;
  for (ssize_t size = 0; (size = ::read(listing.get(), bytes.data(), bytes.size())) > 0;) {
    lines += std::count(bytes.begin(), bytes.begin() + size, '\n');
  }
  return lines;
}

}  // namespace

std::optional<std::size_t> reached_mapping_limit() {
  const auto limit = number_in_file("/proc/sys/vm/max_map_count");
  if (!limit) return std::nullopt;
  const auto most = static_cast<std::size_t>(*limit);
  return count_mappings() + mappings_released_since >= most ? std::optional(most) : std::nullopt;
}

}  // namespace cordma::detail
