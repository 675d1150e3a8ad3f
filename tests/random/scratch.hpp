#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tests/random/verdict.hpp"
#include "tests/support/bed.hpp"

namespace test {

// Registered memory between two guards, which shows any touch that comes after `seal`.
class scratch {
 public:
  // Memory that is the test's own can still be watched after its buffer is destroyed.
  scratch(bed& t, std::size_t size, bool own);

  bool has_buffer() const { return registered_.size() != 0; }
  bool is_own() const { return !own_.empty(); }
  slice view() const { return registered_.subslice(guard, bytes().size()); }
  std::span<std::byte> bytes() const { return whole_.subspan(guard, whole_.size() - 2 * guard); }
  // False once an allocated buffer is gone.
  bool is_there() const { return !whole_.empty(); }

  buffer take_buffer();
  // Overwrites it, so that a late read by the device shows too: as a damaged message.
  void seal();
  void audit(verdict& found) const;

 private:
  static constexpr std::size_t guard = 64;

  std::vector<std::byte> own_;
  buffer registered_;
  std::span<std::byte> whole_;
  bool sealed_ = false;
};

}  // namespace test
