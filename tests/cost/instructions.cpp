// Runs one workload on the stand-in device, for callgrind to count. meter.hpp says how.
#include <exception>
#include <iostream>
#include <map>
#include <string_view>

#include "tests/cost/workloads.hpp"

int main(int argc, char** argv) {
  using namespace cost;
  const std::map<std::string_view, void (*)(workload)> versions{{"baseline", run_baseline},
                                                                {"cordma", run_through_cordma}};
  const std::map<std::string_view, workload> workloads{{"send", workload::send},
                                                       {"receive", workload::receive},
                                                       {"write", workload::write},
                                                       {"batch", workload::batch}};
  if (argc != 3 || !versions.contains(argv[1]) || !workloads.contains(argv[2])) {
    std::cerr << "usage: instructions baseline|cordma send|receive|write|batch\n";
    return 2;
  }
  try {
    versions.at(argv[1])(workloads.at(argv[2]));
    return 0;
  } catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
  }
}
