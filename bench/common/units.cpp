#include "bench/common/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <limits>
#include <stdexcept>

namespace bench {
namespace {

template <class Factor>
struct unit {
  std::string_view name;
  Factor factor;
};

constexpr std::size_t kib = 1 << 10, mib = 1 << 20, gib = 1 << 30;
constexpr auto size_units = std::to_array<unit<std::size_t>>({{"", 1},
                                                              {"b", 1},
                                                              {"k", kib},
                                                              {"kb", kib},
                                                              {"kib", kib},
                                                              {"m", mib},
                                                              {"mb", mib},
                                                              {"mib", mib},
                                                              {"g", gib},
                                                              {"gb", gib},
                                                              {"gib", gib}});
constexpr auto time_units = std::to_array<unit<double>>(
    {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}});

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

[[noreturn]] void refuse(std::string_view given, std::string_view why) {
  throw std::invalid_argument(std::string("\"").append(given).append("\" ").append(why));
}

// A number and its unit, in any letter case.
template <class Number, std::size_t count>
Number read_quantity(std::string_view given, const std::array<unit<Number>, count>& units,
                     std::string_view advice) {
  const std::string_view text = trimmed(given);
  Number number{};
  const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string name(trimmed(text.substr(static_cast<std::size_t>(stop - text.data()))));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = std::ranges::find(units, name, &unit<Number>::name);
  if (problem != std::errc{} || found == units.end()) refuse(given, advice);
  if (number > std::numeric_limits<Number>::max() / found->factor) refuse(given, "is too large");
  return number * found->factor;
}

void append_range(std::string_view given, std::vector<std::size_t>& sizes) {
  const std::size_t dots = given.find("..");
  const std::size_t first = read_size(given.substr(0, dots));
  const std::size_t last = dots == given.npos ? first : read_size(given.substr(dots + 2));
  if (first > last || (first == 0 && last != 0)) refuse(given, "must go upwards, from above 0");
  for (std::size_t size = first; size < last; size += std::min(size, last - size)) {
    sizes.push_back(size);
  }
  sizes.push_back(last);
}

}  // namespace

std::size_t read_size(std::string_view given) {
  return read_quantity(given, size_units, "is not a size; give a whole number, as in 64, 4K or 1M");
}

std::vector<std::size_t> read_sizes(std::string_view given) {
  std::vector<std::size_t> sizes;
  for (std::size_t start = 0; start <= given.size();) {
    const std::size_t comma = std::min(given.find(',', start), given.size());
    append_range(given.substr(start, comma - start), sizes);
    start = comma + 1;
  }
  return sizes;
}

std::chrono::nanoseconds read_time(std::string_view given) {
  if (trimmed(given) == "0") return {};
  const std::chrono::duration<double, std::nano> time(
      read_quantity(given, time_units, "is not a time; give its unit, as in 50us, 200ms or 1.5s"));
  if (!(time.count() >= 0 && time < std::chrono::hours(24))) {
    refuse(given, "must be from 0 to under a day");
  }
  return std::chrono::round<std::chrono::nanoseconds>(time);
}

std::chrono::nanoseconds read_positive_time(std::string_view given) {
  const std::chrono::nanoseconds time = read_time(given);
  if (time.count() == 0) refuse(given, "must be more than 0");
  return time;
}

std::string size_text(std::size_t size) {
  if (size != 0 && size % gib == 0) return std::to_string(size / gib) + " GiB";
  if (size != 0 && size % mib == 0) return std::to_string(size / mib) + " MiB";
  if (size != 0 && size % kib == 0) return std::to_string(size / kib) + " KiB";
  return std::to_string(size) + " B";
}

}  // namespace bench
