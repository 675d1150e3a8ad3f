// The throw-away guest of `tools/dev guest`, whose network and devices these tests change.
// Clients are on v0 with rxe0, and servers on v1 with rxe1.
#pragma once

#include <string>

#include "tests/rdma_support/change.hpp"
#include "tests/support/bed.hpp"

namespace test {

// Throws anywhere but in the guest.
struct guest_bed : bed {
  explicit guest_bed(reactor& given);
};

// Then gives v1 back its state and addresses, and makes rxe1 anew: once Soft-RoCE has found no
// route for a step of a handshake, the device never connects again.
void run_and_renew_server(task<> (*body)(guest_bed&));

#define INTERFACE_CASE(title, parameter) \
  INTERFACE_CASE_AS(DOCTEST_ANONYMOUS(interface_case_), title, parameter)
#define INTERFACE_CASE_AS(body, title, parameter)        \
  static cordma::task<> body(parameter);                 \
  TEST_CASE(title) { test::run_and_renew_server(body); } \
  static cordma::task<> body(parameter)

// Makes rxe1 again when it is destroyed, if that is gone.
change restore_server_device_later();

// Whether rxe1 can use the IP address. It learns of changes a little after the interface.
bool server_device_has(const std::string& address);

}  // namespace test
