// What this process holds, for tests that look for leaks or take descriptors away.
#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <vector>

#include <cordma/lib/base/file_descriptor.hpp>

namespace test {

std::vector<int> descriptor_numbers();
inline std::size_t open_descriptors() { return descriptor_numbers().size(); }

// Gives the earlier one.
rlim_t set_soft_limit(int resource, rlim_t value);

// While it lives, only so many more descriptors can be opened.
class descriptor_shortage {
 public:
  explicit descriptor_shortage(std::size_t left);
  descriptor_shortage(const descriptor_shortage&) = delete;
  descriptor_shortage& operator=(const descriptor_shortage&) = delete;
  ~descriptor_shortage() { set_soft_limit(RLIMIT_NOFILE, before_); }

 private:
  rlim_t before_;
  std::vector<cordma::detail::file_descriptor> hoard_;
};

}  // namespace test
