#include "bench/reference/two_cores.hpp"

#include <sched.h>

#include <cerrno>
#include <future>
#include <stdexcept>
#include <system_error>
#include <vector>

namespace bench {
namespace {

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    throw std::system_error(errno, std::generic_category(), "sched_getaffinity");
  }
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

void move_to(int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  if (sched_setaffinity(0, sizeof(only), &only) != 0) {
    throw std::system_error(errno, std::generic_category(), "sched_setaffinity");
  }
}

}  // namespace

void run_on_two_cores(const std::function<void()>& server, const std::function<void()>& client) {
  const std::vector<int> cores = allowed_cores();
  if (cores.size() < 2) throw std::runtime_error("this needs two cores, and may use only one");
  // Tries both cores before either side starts to wait for the other. A thread inherits its core.
  move_to(cores[1]);
  move_to(cores[0]);
  std::future<void> served = std::async(std::launch::async, server);
  move_to(cores[1]);
  std::future<void> asked = std::async(std::launch::async, client);
  asked.get();
  served.get();
}

}  // namespace bench
