#pragma once

#include "tests/support/bed.hpp"

namespace test {

// Whatever the environment names, its connections are on TCP.
struct tcp_bed : bed {
  explicit tcp_bed(reactor& given, context_options options = {}) : bed(given, options) {
    listens_on = "tcp://127.0.0.1:0";
  }
};

inline std::string without_scheme(const std::string& address) {
  return address.substr(address.find("://") + 3);
}

}  // namespace test
