// Runs one workload on the stand-in device, for callgrind to count. meter.hpp says how.
#include <exception>
#include <iostream>
#include <map>
#include <string_view>

#include "tests/cost/workloads.hpp"

int main(int argc, char** argv) {
  using namespace cost;
  const std::map<std::string_view, option> versions{
      {"baseline", option::none},       {"cordma", option::none},
      {"timeout", option::timeout},     {"immediate", option::immediate},
      {"awaitable", option::awaitable}, {"channel", option::channel}};
  const std::map<std::string_view, workload> workloads{{"send", workload::send},
                                                       {"receive", workload::receive},
                                                       {"write", workload::write},
                                                       {"batch", workload::batch}};
  if (argc != 3 || !versions.contains(argv[1]) || !workloads.contains(argv[2])) {
    std::cerr << "usage: instructions baseline|cordma|timeout|immediate|awaitable|channel "
                 "send|receive|write|batch\n";
    return 2;
  }
  try {
    const workload kind = workloads.at(argv[2]);
    std::string_view(argv[1]) == "baseline" ? run_baseline(kind)
                                            : run_through_cordma(kind, versions.at(argv[1]));
    return 0;
  } catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
  }
}
