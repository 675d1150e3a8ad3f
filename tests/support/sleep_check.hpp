// Fails any test in which a reactor's turn sleeps. The linker sends the sleeping calls of the C and
// C++ libraries through sleep_check.cpp; tests/support/BUILD.bazel lists them.
#pragma once

#include <cstddef>

#include <cordma/lib/base/immovable.hpp>

namespace test {

// While one lives, this thread's sleeps are only counted. It is for a test that blocks a reactor on
// purpose.
class deliberate_block : cordma::detail::immovable {
 public:
  deliberate_block();
  ~deliberate_block();

  std::size_t sleeps = 0;

 private:
  deliberate_block* outer_;
};

}  // namespace test
