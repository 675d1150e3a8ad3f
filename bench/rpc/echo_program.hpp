// The command line that the RPC benchmarks share, so that each system does the same work.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iomanip>
#include <iostream>
#include <string>

#include "bench/common/pacer.hpp"
#include "bench/common/units.hpp"
#include "examples/program.hpp"

namespace bench {

struct echo_job {
  // Warms up, measures, and prints. `make_calls` goes on while the pacer does, and gives how many.
  void measure(const std::function<std::uint64_t(pacer&)>& make_calls) const {
    pacer warm_up(time / 4);
    make_calls(warm_up);
    pacer pace(time);
    const std::uint64_t calls = make_calls(pace);
    std::cout << std::fixed << std::setprecision(2) << calls << " calls, "
              << static_cast<double>(pace.elapsed().count()) / static_cast<double>(calls)
              << " ns each\n";
  }

  std::string address;
  std::size_t size = 128;
  std::size_t in_flight = 1;
  std::chrono::nanoseconds time = std::chrono::seconds(1);
};

// The server prints "listening on ADDRESS", and runs until it is killed.
inline int run_echo_program(example::program& program, int argc, char** argv,
                            const std::function<void(const std::string&)>& serve,
                            const std::function<void(const echo_job&)>& call) {
  echo_job job;
  bool is_server = false;
  program.option("address", job.address, "The server's");
  program.flag("--server", is_server, "Serve, in place of calling");
  program.option(
      "--size", [&](const std::string& given) { job.size = read_size(given); },
      "Of a request and of its reply; by default 128");
  program.option("--in-flight", job.in_flight, "Calls at once");
  program.option(
      "--time", [&](const std::string& given) { job.time = read_positive_time(given); },
      "Such as 200ms; by default 1s");
  return program.run(argc, argv, [&] {
    example::within("--in-flight", job.in_flight, 1, 100'000);
    example::within("--size", job.size, 0, 2 << 20);
    is_server ? serve(job.address) : call(job);
  });
}

}  // namespace bench
