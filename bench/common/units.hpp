// Sizes and times as people type them. The readers throw std::invalid_argument.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

// Such as 64, 4K or 1MiB. The units are powers of 1024.
std::size_t read_size(std::string_view given);
// Sizes and ranges between commas. A range such as 8..1M doubles, and has both its ends.
std::vector<std::size_t> read_sizes(std::string_view given);
// Such as 50us, 200ms, 1.5s or 2min, and at most a day. Only 0 may lack its unit.
std::chrono::nanoseconds read_time(std::string_view given);
// The same, but not 0.
std::chrono::nanoseconds read_positive_time(std::string_view given);

// In the largest unit that is exact; read_size takes it.
std::string size_text(std::size_t size);

}  // namespace bench
