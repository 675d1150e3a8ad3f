#pragma once

#include <array>
#include <string>

#include <cordma/lib/base/file_descriptor.hpp>

namespace cordma::detail {

// Of a short file, as in sysfs; empty if it cannot be read. A std::ifstream is not close-on-exec.
inline std::string first_line_of(const std::string& path) {
  const file_descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> bytes{};
  if (!file || ::read(file.get(), bytes.data(), bytes.size() - 1) <= 0) return {};
  const std::string all = bytes.data();
  return all.substr(0, all.find('\n'));
}

}  // namespace cordma::detail
