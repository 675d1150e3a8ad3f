#include "tests/support/process.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <string>

namespace test {

std::vector<int> descriptor_numbers() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  std::erase_if(numbers, [](int fd) { return fcntl(fd, F_GETFD) < 0; });  // the listing's own
  return numbers;
}

rlim_t set_soft_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, value);
  if (setrlimit(resource, &limit) != 0) throw std::runtime_error("cannot set a resource limit");
  return before;
}

descriptor_shortage::descriptor_shortage(std::size_t left)
    : before_(set_soft_limit(RLIMIT_NOFILE, std::ranges::max(descriptor_numbers()) + 1 + left)) {
  while (hoard_.emplace_back(dup(STDERR_FILENO))) {
  }
  hoard_.resize(hoard_.size() - 1 - left);
}

}  // namespace test
