#pragma once

#include <cordma/cordma.hpp>

#include "bench/perf/plan.hpp"

namespace bench {

// Measures a row for each size, and prints them.
cordma::task<> run_client(cordma::reactor& reactor, const plan& given);

}  // namespace bench
