#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace test {

// What became of an operation.
enum class effect { pending, done, none, unknown };

// What a run has found, and how much it has checked. It is used on the reactor's thread.
struct verdict {
  void require(bool holds, std::string_view otherwise) {
    if (!holds && faults++ < 10) report.append(otherwise).append("\n");
  }
  void count(const std::string& what, std::size_t times = 1) { seen[what] += times; }

  std::size_t faults = 0;
  std::string report;
  std::map<std::string, std::size_t> seen;
};

}  // namespace test
