// Measures latency, message rate and bandwidth between a server and a client, and checks the data.
#include <sys/resource.h>

#include <cerrno>
#include <system_error>

#include "bench/perf/client.hpp"
#include "bench/perf/plan.hpp"
#include "bench/perf/server.hpp"
#include "examples/program.hpp"

namespace {

// The usual soft limit of 1,024 is too low for as many connections.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0) return;
  }
  throw std::system_error(errno, std::generic_category(), "raising the descriptor limit");
}

}  // namespace

int main(int argc, char** argv) {
  bench::plan given;
  example::program program(
      "Measures latency, message rate and bandwidth, and checks the data that it moves.\n"
      "  cordma-perf --server 0.0.0.0:7471\n"
      "  cordma-perf HOST:7471 --op write --mode stream --size 8..1M\n"
      "For the best figures give each side a core of its own, as with `taskset -c 2`.\n");
  given.add_flags(program);
  return program.run_task(argc, argv, [&](cordma::reactor& reactor) {
    given.complete(program);
    allow_all_descriptors();
    if (given.is_server) return example::until_signal(reactor, bench::serve(reactor, given));
    return bench::run_client(reactor, given);
  });
}
