#include "tests/verbs/process_state.hpp"

#include <unistd.h>

#include <algorithm>

#include "tests/rdma_support/command.hpp"

namespace test {

std::size_t kernel_objects(const std::string& kind) {
  command listing("rdma resource show " + kind + " pid " + std::to_string(getpid()));
  return std::ranges::count(listing.output(), '\n');
}

std::string holdings() {
  std::string all = "descriptors " + std::to_string(open_descriptors());
  for (const std::string kind : {"qp", "cm_id", "mr", "cq", "pd"}) {
    all.append(", ").append(kind).append(" ").append(std::to_string(kernel_objects(kind)));
  }
  return all;
}

}  // namespace test
