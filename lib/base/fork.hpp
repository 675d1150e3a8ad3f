// Detects a fork. A child shares its parent's descriptors, rings and queue pairs, and must leave
// them alone.
#pragma once

namespace cordma::detail {

// Tells, with no system call, whether it was made before a fork, in the parent.
class process_mark {
 public:
  bool is_inherited() const { return forks_ != forks_so_far; }

 private:
  friend struct fork_handlers;
  static unsigned forks_so_far;
  unsigned forks_ = forks_so_far;
};

// How often this process, or one that it was forked from, has begun a fork.
unsigned forks_begun();

}  // namespace cordma::detail
