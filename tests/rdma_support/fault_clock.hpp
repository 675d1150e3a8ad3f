#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "tests/support/harness.hpp"

namespace test {

// Measures the time from a fault to the errors that it causes.
class fault_clock {
 public:
  // It starts now.
  fault_clock(std::string fault, std::chrono::seconds limit)
      : fault_(std::move(fault)), limit_(limit) {}

  // Checks the error's kind and that it came within the limit, and prints both.
  void expect(const error& cause, errc kind, std::optional<errc> or_else = {}) const;

 private:
  std::string fault_;
  std::chrono::seconds limit_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class T>
task<> expect_lost(const fault_clock& since, op<T> operation) {
  since.expect(failure_of(co_await std::move(operation)), errc::peer_lost);
}

}  // namespace test
