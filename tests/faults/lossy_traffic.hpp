#pragma once

#include "tests/support/bed.hpp"

namespace test {

// Connects several times at once, sends both ways, writes, reads and closes, and checks all of it.
task<> use_lossy_connections(bed& t);

}  // namespace test
