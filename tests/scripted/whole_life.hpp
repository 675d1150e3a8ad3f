#pragma once

#include <vector>

#include "tests/support/bed.hpp"

namespace test {

// Takes a connection from listen to close, through each kind of operation, as far as it gets, and
// checks the data on the way. It gives the errors of both sides: none, if it got to the end.
task<std::vector<error>> live_whole_life(bed& near, bed& far);

}  // namespace test
