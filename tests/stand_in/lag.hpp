// With CORDMA_STAND_IN_SEED set, the device takes its time as hardware does. The seed fixes the
// sequence of delays and choices, but not how the threads are scheduled.
#pragma once

#include <chrono>

#include "tests/stand_in/script.hpp"

namespace stand_in::lag {

using moment = std::chrono::steady_clock::time_point;

// Set before main.
extern const bool is_on;

// A moment from 1 to some hundred microseconds ahead.
moment soon();
// If it has not, the queue pairs are advanced when it has.
bool has_come(moment due);
// Does what is due, so that a program which polls never waits for the device's thread to be run.
void catch_up();
flush_entries pick_flush_entries();

}  // namespace stand_in::lag
