#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

std::size_t page_size();

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Whether the first or last byte is mapped for reading only. Linux tells that since 5.14.
bool is_mapped_read_only(std::span<const std::byte> bytes);

// Owns pages from mmap. They are whole pages, so pinning them pins nothing else of the process.
class mapping {
 public:
  mapping() = default;
  mapping(mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  mapping& operator=(mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~mapping();

  // The pages are zeroed. The size must not be 0.
  static result<mapping> anonymous(std::size_t size);
  // The same, for a size that is a multiple of the alignment, which is a multiple of a page.
  static result<mapping> aligned(std::size_t size, std::size_t alignment);
  // `flags` are passed to mmap.
  static result<mapping> with_flags(std::size_t size, int flags);

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace cordma::detail
