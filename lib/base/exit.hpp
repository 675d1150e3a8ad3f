// Tells a static object's destructor from any other.
#pragma once

namespace cordma::detail {

// Afterwards, `is_exiting` is true in the destructors of the static objects made so far.
void watch_for_exit();
bool is_exiting();

}  // namespace cordma::detail
