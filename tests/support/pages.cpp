#include "tests/support/pages.hpp"

#include <numaif.h>

#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <stdexcept>

namespace test {
namespace {

int ask_policy(const std::byte* place, unsigned flags, unsigned long& first_nodes) {
  int answer = 0;
  std::array<unsigned long, 16> nodes{};
  if (get_mempolicy(&answer, nodes.data(), 1024, const_cast<std::byte*>(place), flags) != 0) {
    throw std::runtime_error("get_mempolicy failed; a container needs CAP_SYS_NICE for this test");
  }
  first_nodes = nodes[0];
  return answer;
}

}  // namespace

int node_of(const std::byte* place) {
  unsigned long nodes = 0;
  return ask_policy(place, MPOL_F_ADDR | MPOL_F_NODE, nodes);
}

int preferred_node_of(const std::byte* place) {
  unsigned long nodes = 0;
  return ask_policy(place, MPOL_F_ADDR, nodes) == MPOL_PREFERRED ? std::countr_zero(nodes) : -1;
}

std::size_t mapping_kib(const std::byte* place, const std::string& field) {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  std::ifstream listing("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(listing, line);) {
    if (const std::size_t dash = line.find('-'); dash < line.find(' ')) {
      inside = std::stoull(line, nullptr, 16) <= address &&
               address < std::stoull(line.substr(dash + 1), nullptr, 16);
    } else if (inside && line.starts_with(field)) {
      return std::stoull(line.substr(field.size()));
    }
  }
  throw std::runtime_error("/proc/self/smaps has no " + field);
}

}  // namespace test
