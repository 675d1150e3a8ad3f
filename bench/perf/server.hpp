#pragma once

#include <cordma/cordma.hpp>

#include "bench/perf/plan.hpp"

namespace bench {

// Serves until it is stopped. What goes wrong with one client ends only that client's connection.
cordma::task<> serve(cordma::reactor& reactor, const plan& given);

}  // namespace bench
