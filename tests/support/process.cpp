#include "tests/support/process.hpp"

#include <algorithm>
#include <filesystem>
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

descriptor_shortage::descriptor_shortage(std::size_t left) {
  getrlimit(RLIMIT_NOFILE, &before_);
  const rlimit lowered{std::ranges::max(descriptor_numbers()) + 1 + left, before_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &lowered);
  while (hoard_.emplace_back(dup(STDERR_FILENO))) {
  }
  hoard_.resize(hoard_.size() - 1 - left);
}

}  // namespace test
