#pragma once

#include "tests/support/harness.hpp"

// As TASK_CASE, but only one case: for slow ones in which the reactor is not the point.
#define URING_CASE(title, parameter) URING_CASE_AS(DOCTEST_ANONYMOUS(uring_case_), title, parameter)
#define URING_CASE_AS(body, title, parameter)                         \
  static cordma::task<> body(parameter);                              \
  TEST_CASE(title) { test::run_on(test::reactor_kind::uring, body); } \
  static cordma::task<> body(parameter)
