#include "tests/verbs/process_state.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "tests/rdma_support/command.hpp"

namespace test {

std::size_t kernel_objects(const std::string& kind) {
  command listing("rdma resource show " + kind + " pid " + std::to_string(getpid()));
  return std::ranges::count(listing.output(), '\n');
}

std::size_t pinned_kib() {
  std::ifstream status("/proc/self/status");
  std::size_t amount = 0;
  for (std::string word; status >> word;) {
    if (word == "VmPin:" && status >> amount) return amount;
  }
  throw std::runtime_error("/proc/self/status has no VmPin");
}

std::string holdings() {
  std::string all = "descriptors " + std::to_string(open_descriptors());
  for (const std::string kind : {"qp", "cm_id", "mr", "cq", "pd"}) {
    all.append(", ").append(kind).append(" ").append(std::to_string(kernel_objects(kind)));
  }
  return all;
}

}  // namespace test
