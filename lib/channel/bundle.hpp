// The body of a `bundle` frame: short messages, each after its size in two bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <cordma/lib/base/copy.hpp>
#include <cordma/lib/base/little_endian.hpp>

namespace cordma::detail {

inline constexpr std::size_t largest_bundled = 256;
inline constexpr std::size_t bundled_size_field = sizeof(std::uint16_t);

// The first message of what is left of a bundle that was checked.
inline std::span<const std::byte> first_bundled(const std::byte* rest) {
  return {rest + bundled_size_field, load_little<std::uint16_t>(rest)};
}

// Whether the body holds one or more whole messages, none of them over `largest` bytes.
inline bool is_bundle(std::span<const std::byte> body, std::size_t largest) {
  std::size_t at = 0;
  while (at + bundled_size_field <= body.size()) {
    const std::size_t size = load_little<std::uint16_t>(&body[at]);
    if (size > largest) return false;
    at += bundled_size_field + size;
  }
  return at == body.size() && at != 0;
}

// It allocates at its first `open`.
class bundle_builder {
 public:
  bool empty() const { return size_ == 0; }
  std::span<const std::byte> body() const { return {bytes_.data(), size_}; }

  void open(std::size_t capacity) {
    bytes_.resize(capacity);
    capacity_ = capacity;
  }
  // Always false unless it is open.
  bool fits(std::size_t size) const {
    return size <= largest_bundled && size_ + bundled_size_field + size <= capacity_;
  }
  void add(std::span<const std::byte> message) {
    std::byte* const place = &bytes_[size_];
    size_ += bundled_size_field + message.size();
    store_little(place, static_cast<std::uint16_t>(message.size()));
    copy_short(message, place + bundled_size_field);
  }
  void close() { size_ = capacity_ = 0; }

 private:
  std::vector<std::byte> bytes_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace cordma::detail
