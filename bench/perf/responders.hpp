#pragma once

#include <cordma/cordma.hpp>

#include "bench/perf/job.hpp"

namespace bench {

// The server's half of a job. It ends, or throws `closed`, when the client is done.
// Only one-sided jobs have a target.
cordma::task<> respond(cordma::connection& peer, job wanted, cordma::slice target);

}  // namespace bench
