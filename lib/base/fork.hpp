// A forked child shares its parent's descriptors, rings and queue pairs, and must leave them alone.
#pragma once

#include <cordma/lib/base/list.hpp>
#include <cordma/lib/base/pinned.hpp>

namespace cordma::detail {

// Remembers the process that made it, with no system call.
class process_mark {
 public:
  bool is_inherited() const { return forks_ != forks_so_far; }

 private:
  friend struct fork_handlers;
  static unsigned forks_so_far;
  unsigned forks_ = forks_so_far;
};

// While it lives, a forked child gets a dead descriptor in place of this one. A peer learns of our
// death from the closing of such a descriptor, which a child's copy would put off.
class kept_from_children : public list_hook<kept_from_children>, pinned {
 public:
  explicit kept_from_children(int fd);
  ~kept_from_children();

  static bool covers(int fd);

 private:
  friend struct fork_handlers;
  int fd_;
};

}  // namespace cordma::detail
