#pragma once

#include <cordma/libfabric.hpp>

#include "tests/support/bed.hpp"

namespace test {

// Whatever the environment names, its connections are on ofi+tcp.
struct tcp_bed : bed {
  explicit tcp_bed(reactor& given, context_options options = {}) : bed(given, options) {
    must(add_libfabric(context));
    listens_on = "ofi+tcp://127.0.0.1:0";
  }
};

}  // namespace test
