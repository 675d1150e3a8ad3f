#pragma once

#include <optional>

#include <cordma/cordma.hpp>

#include "tests/support/foreign.hpp"

namespace test {

// While it lives, the library's clock runs up to 20 times as fast, so a wait for a timeout is
// short. The reactor looks at its descriptors between any two steps, so its own work is never
// overtaken.
//
// Other threads and processes would be overtaken. So use it only while all peers are on this
// reactor. It does nothing unless the transport is shared memory or the stand-in without lag.
class fast_clock {
 public:
  explicit fast_clock(cordma::reactor& loop);

 private:
  std::optional<foreign> steps_;
};

}  // namespace test
