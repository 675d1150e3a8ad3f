#include "tests/verbs/process_state.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <stdexcept>

#include "tests/rdma_support/command.hpp"

namespace test {

std::vector<int> open_descriptors() {
  std::vector<int> found;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd")) {
    found.push_back(std::stoi(each.path().filename()));
  }
  std::erase_if(found, [](int fd) { return fcntl(fd, F_GETFD) < 0; });  // the listing's own
  return found;
}

std::size_t kernel_objects(const std::string& kind) {
  command listing("rdma resource show " + kind + " pid " + std::to_string(getpid()));
  return std::ranges::count(listing.output(), '\n');
}

std::string holdings() {
  std::string all = "descriptors " + std::to_string(open_descriptors().size());
  for (const std::string kind : {"qp", "cm_id", "mr", "cq", "pd"}) {
    all.append(", ").append(kind).append(" ").append(std::to_string(kernel_objects(kind)));
  }
  return all;
}

void set_soft_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = value;
  if (setrlimit(resource, &limit) != 0) throw std::runtime_error("cannot set a resource limit");
}

int run_forked(const std::function<void()>& body) {
  const pid_t forked = fork();
  if (forked < 0) throw std::runtime_error("cannot fork");
  if (forked == 0) {
    alarm(60);  // The parent's is not inherited.
    try {
      body();
      _exit(0);
    } catch (const std::exception& problem) {
      std::cerr << problem.what() << '\n';
      _exit(1);
    }
  }
  int status = 0;
  while (waitpid(forked, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace test
