#include "tests/support/harness.hpp"

#include <algorithm>

#include <cordma/asio.hpp>

std::ostream& cordma::operator<<(std::ostream& out, errc kind) {
  return out << make_error_code(kind).message();
}

namespace test {

std::unique_ptr<reactor> make(reactor_kind kind) {
  if (kind == reactor_kind::uring) return std::make_unique<uring_reactor>();
  return std::make_unique<detail::standalone_asio_reactor>();
}

bool mentions(const error& cause, std::string_view part) {
  const bool found = cause.message().find(part) != std::string::npos;
  if (!found) MESSAGE(cause.message());
  return found;
}

task<> until(reactor& loop, std::function<bool()> condition) {
  while (!condition()) must(co_await loop.sleep_for(1ms));
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void fill(std::span<std::byte> bytes, std::uint64_t seed) {
  for (std::byte& each : bytes) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    each = static_cast<std::byte>(seed >> 56);
  }
}

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  fill(bytes, seed);
  return bytes;
}

bool holds_pattern(std::span<const std::byte> bytes, std::size_t size, std::uint64_t seed) {
  return std::ranges::equal(bytes, pattern(size, seed));
}

bool is_zero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{0}; });
}

}  // namespace test
