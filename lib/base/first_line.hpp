// Reads short files, such as those in sysfs.
#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <string>

#include <cordma/lib/base/file_descriptor.hpp>

namespace cordma::detail {

// Returns an empty string if the file cannot be read. It avoids std::ifstream, which does not open
// close-on-exec.
inline std::string first_line_of(const std::string& path) {
  const file_descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> bytes{};
  if (!file || ::read(file.get(), bytes.data(), bytes.size() - 1) <= 0) return {};
  const std::string all = bytes.data();
  return all.substr(0, all.find('\n'));
}

inline std::optional<std::int64_t> number_in_file(const std::string& path) {
  std::int64_t number = 0;
  const std::string line = first_line_of(path);
  const auto read = std::from_chars(line.data(), line.data() + line.size(), number);
  return read.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

}  // namespace cordma::detail
