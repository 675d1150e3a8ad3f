#pragma once

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail {

// Tells whether a child that was forked since this was made still has the process's mappings, as it
// does until it ends or calls exec. Each child inherits a writable mapping of a file of ours, and
// the kernel refuses to seal that file while any such mapping is left.
class child_tracker {
 public:
  child_tracker() { renew(); }

  // No thread may fork meanwhile. It gives true if it cannot tell.
  bool may_have_children();

 private:
  void renew();
  void map();

  file_descriptor file_;
  mapping page_;
};

}  // namespace cordma::detail
