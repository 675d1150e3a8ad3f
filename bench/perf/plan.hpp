#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include <cordma/cordma.hpp>

#include "bench/perf/job.hpp"

namespace example {
class program;
}

namespace bench {

// What the command line asks for.
struct plan {
  std::string address;
  bool is_server = false;
  cordma::context_options context;
  std::size_t max_memory = std::size_t{4} << 30;

  std::string source;
  std::string operation = "send";
  std::string mode = "latency";
  std::string style_name = "bare";
  std::vector<std::size_t> sizes;
  std::size_t rate = 0;
  std::size_t depth = 0;
  std::size_t connections = 1;
  std::size_t idle_connections = 0;
  std::chrono::nanoseconds time = std::chrono::seconds(1);
  bool as_json = false;

  void add_flags(example::program& program);
  // Fills in the defaults that depend on other flags, and throws if the flags do not go together.
  void complete(const example::program& program);

  bool is_latency() const { return mode == "latency"; }
  job_kind kind() const;
  job job_for(std::size_t size) const;
};

}  // namespace bench
