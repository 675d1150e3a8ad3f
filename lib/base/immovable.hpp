#pragma once

namespace cordma::detail {

// A base for objects that others point at, which therefore are neither copied nor moved.
class immovable {
 public:
  immovable(const immovable&) = delete;
  immovable& operator=(const immovable&) = delete;

 protected:
  immovable() = default;
  ~immovable() = default;
};

}  // namespace cordma::detail
