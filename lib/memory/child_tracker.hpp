#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail {

// Tells which forked children still have the process's mappings, as each does until it ends or
// calls exec. Children are grouped into generations. Each inherits a writable mapping of its
// generation's file, and the kernel refuses to seal that file while any such mapping is left.
// No thread may fork during a call.
class child_tracker {
 public:
  using generation = std::uint64_t;

  child_tracker() { begin_generation(); }

  // Begins a new generation if there has been a fork. True if a past one has no children any more.
  bool update();
  // Of the next child.
  generation current() const { return current_; }
  // Of the latest child.
  generation latest() const;
  // Of the generations from `first` to `last`. It gives true if it cannot tell.
  bool may_have_children(generation first, generation last) const;

 private:
  // Each takes a descriptor. Beyond this, further children join the current generation.
  static constexpr std::size_t most_past_generations = 16;

  void begin_generation();
  bool forget_empty_generations();

  generation current_ = 0;
  unsigned forks_before_ = forks_begun();
  file_descriptor file_;
  mapping page_;
  std::map<generation, file_descriptor> past_;
};

}  // namespace cordma::detail
