#include "examples/kv/protocol.hpp"

#include <algorithm>

namespace kv {
namespace {

constexpr std::size_t region_size = 24;
constexpr std::size_t key_offset = 1 + region_size;

}  // namespace

std::vector<std::byte> encode(const frame& given) {
  std::vector<std::byte> bytes(key_offset + given.key.size());
  bytes[0] = static_cast<std::byte>(given.says);
  std::ranges::copy(given.value.to_bytes(), bytes.begin() + 1);
  std::ranges::copy(std::as_bytes(std::span(given.key)), bytes.begin() + key_offset);
  return bytes;
}

std::optional<frame> decode(std::span<const std::byte> bytes) {
  if (bytes.size() < key_offset || bytes.size() > key_offset + max_key_size) return std::nullopt;
  const auto says = static_cast<word>(bytes[0]);
  const auto value = cordma::remote_region::from_bytes(bytes.subspan(1, region_size));
  if (says > word::bad_request || !value || value->length > max_value_size) return std::nullopt;
  const auto key = bytes.subspan(key_offset);
  return frame{says, *value, {reinterpret_cast<const char*>(key.data()), key.size()}};
}

}  // namespace kv
