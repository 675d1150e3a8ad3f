#include "tests/rdma_support/fault_clock.hpp"

#include <iostream>

namespace test {

void fault_clock::expect(const error& cause, errc kind, std::optional<errc> or_else) const {
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  std::cout << "  " << fault_ << ", after " << elapsed / 1ms << " ms: " << cause << '\n';
  INFO(fault_, ": ", cause);
  CHECK((cause == kind || (or_else && cause == *or_else)));
  CHECK(elapsed / 1ms < limit_ / 1ms);
}

}  // namespace test
