#include "tests/rdma_support/fault_clock.hpp"

#include <algorithm>
#include <iostream>

namespace test {

void fault_clock::expect(const error& cause, std::initializer_list<errc> kinds) const {
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  std::cout << "  " << fault_ << ", after " << elapsed / 1ms << " ms: " << cause << '\n';
  INFO(fault_, ": ", cause);
  CHECK(std::ranges::any_of(kinds, [&](errc kind) { return cause == kind; }));
  CHECK(elapsed / 1ms < limit_ / 1ms);
}

}  // namespace test
