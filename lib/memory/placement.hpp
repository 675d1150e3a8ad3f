// Which NUMA node, and which size of pages, memory gets.
#pragma once

#include <cstddef>
#include <optional>

#include <cordma/lib/error/error.hpp>

namespace cordma {

struct memory_options {
  // The node to take the memory from, while that has any free. By default, or with -1, it is the
  // RDMA device's, where that is known and the process may choose.
  std::optional<int> numa_node = {};
  // It is then whole huge pages, of 2 MiB on x86-64, or a part of one; or else an error.
  bool huge_pages = false;
};

namespace detail {

class mapping;

inline constexpr int unknown_node = -1;
inline constexpr int most_nodes = 1024;

struct placement {
  // Before the pages are first touched. It fails only for a node that was asked for.
  result<> apply_to(const mapping& pages) const;
  // A memory file would otherwise keep the choice for as long as it lives.
  void withdraw_from(const mapping& pages) const;

  memory_options wanted = {};
  int device_node = unknown_node;
};

std::size_t huge_page_size();

// Both take a multiple of that size. The first turns populated, aligned pages into transparent huge
// ones; the second takes some of those that the system has reserved.
result<> collapse_into_huge_pages(const mapping& pages);
result<mapping> map_reserved_huge_pages(std::size_t size);

}  // namespace detail
}  // namespace cordma
