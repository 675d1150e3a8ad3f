#include <numaif.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <cerrno>
#include <limits>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/error/mapping_limit.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma::detail {
namespace {

constexpr int collapse_advice = 25;  // MADV_COLLAPSE, of Linux 6.1, which older headers lack

// Returns an errno, or 0. MPOL_BIND would kill the process when the node is full, so this only
// states a preference.
int prefer_node(std::span<std::byte> bytes, int node) {
  if (node < 0 || node >= most_nodes) return EINVAL;
  constexpr int word_bits = std::numeric_limits<unsigned long>::digits;
  std::array<unsigned long, most_nodes / word_bits> nodes{};
  nodes[node / word_bits] = 1UL << node % word_bits;
  const long outcome =
      ::mbind(bytes.data(), bytes.size(), MPOL_PREFERRED, nodes.data(), most_nodes + 1, 0);
  return outcome == 0 ? 0 : errno;
}

}  // namespace

result<> placement::apply_to(const mapping& pages) const {
  const int node = wanted.numa_node.value_or(device_node);
  const int number = prefer_node(pages.bytes(), node);
  if (number == 0 || !wanted.numa_node) return {};
  if (number == EINVAL) {
    return error(errc::invalid_argument,
                 text("numa_node is ", node,
                      ", which has no memory that this process may use; see `numactl --hardware`"));
  }
  if (number != EPERM && number != ENOSYS) return from_errno("mbind", number);
  return error(errc::unsupported,
               text(describe_errno("mbind", number),
                    "; leave numa_node out, or give the container CAP_SYS_NICE"));
}

void placement::withdraw_from(const mapping& pages) const {
  if (wanted.numa_node.value_or(device_node) == unknown_node) return;
  ::mbind(pages.bytes().data(), pages.bytes().size(), MPOL_DEFAULT, nullptr, 0, 0);
}

// A huge page is as large as the memory that one page of page-table entries maps.
std::size_t huge_page_size() { return page_size() * (page_size() / sizeof(void*)); }

// Unlike MADV_HUGEPAGE, MADV_COLLAPSE reports whether it worked, and needs no system setting.
result<> collapse_into_huge_pages(const mapping& pages) {
  constexpr int most_tries = 4;  // The kernel may hold a page for a moment.
  for (int tries = 1; ::madvise(pages.bytes().data(), pages.bytes().size(), collapse_advice) != 0;
       ++tries) {
    if (errno != EAGAIN || tries == most_tries) return from_errno("madvise(MADV_COLLAPSE)", errno);
  }
  return {};
}

// The mapping is shared, because after a fork a private one would need more huge pages, or raise
// SIGBUS.
result<mapping> map_reserved_huge_pages(std::size_t size) {
  const int size_flag = std::countr_zero(huge_page_size()) << MAP_HUGE_SHIFT;
  auto pages = mapping::with_flags(size, MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB | size_flag);
  if (pages || reached_mapping_limit()) return pages;
  return error(errc::resource_limit,
               text("there are no transparent huge pages for ", size,
                    " bytes, and too few reserved ones; reserve ", size / huge_page_size(),
                    " more with `sysctl vm.nr_hugepages`, or leave huge_pages off"));
}

}  // namespace cordma::detail
