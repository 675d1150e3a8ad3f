#pragma once

namespace cordma::detail {

// A base for objects that others point at, which therefore are neither copied nor moved.
class pinned {
 public:
  pinned(const pinned&) = delete;
  pinned& operator=(const pinned&) = delete;

 protected:
  pinned() = default;
  ~pinned() = default;
};

}  // namespace cordma::detail
