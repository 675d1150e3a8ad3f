#include "bench/perf/memory_use.hpp"

#include <fstream>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

// From a line such as "Pss:   120 kB".
std::uint64_t read_field(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::uint64_t kib = 0; word == name && file >> kib) return kib * 1024;
  }
  throw std::runtime_error("cannot read " + name + " in " + path);
}

}  // namespace

memory_use own_memory_use() {
  const std::string path = "/proc/self/smaps_rollup";
  return {read_field(path, "Rss:"), read_field(path, "Pss:"), read_field(path, "Pss_Shmem:")};
}

std::uint64_t host_shared_memory() { return read_field("/proc/meminfo", "Shmem:"); }

}  // namespace bench
