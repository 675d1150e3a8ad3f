// Traffic that goes on until it fails. Each of these counts what succeeded, and gives the error.
#pragma once

#include <cstddef>

#include "tests/support/harness.hpp"

namespace test {

// Message n has pattern n, and the receiver throws at any other.
task<error> send_until_failure(connection& peer, std::size_t& count);
task<error> receive_until_failure(connection& peer, std::size_t& count);

task<error> write_until_failure(connection& peer, transfer what, std::size_t& count);
task<error> read_until_failure(connection& peer, transfer what, std::size_t& count);

}  // namespace test
