// What the kernel says about memory, in bytes.
#pragma once

#include <cstdint>

namespace bench {

struct memory_use {
  std::uint64_t rss;
  std::uint64_t pss;         // with each page split between the processes that have touched it
  std::uint64_t shared_pss;  // the part of that in shared memory
};

memory_use own_memory_use();
// Of all processes, touched or not. No count for one process has the untouched pages.
std::uint64_t host_shared_memory();

}  // namespace bench
