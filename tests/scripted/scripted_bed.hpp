// The verbs transport on a stand-in device that follows a script.
#pragma once

#include "tests/stand_in/script.hpp"
#include "tests/stand_in/stand_in.hpp"
#include "tests/support/bed.hpp"

namespace test {

using stand_in::stage;

// Runs the body on a new device and reactor, with a context that never spins, and then checks that
// no object, event or descriptor is left. The script must account for each failed destroy call.
void run_scripted(reactor_kind kind, const std::function<task<>(bed&)>& body);

// Two cases, whose body is a task with the parameter `t`.
#define SCRIPTED_CASE(title) SCRIPTED_CASE_AS(DOCTEST_ANONYMOUS(scripted_case_), title)
#define SCRIPTED_CASE_AS(body, title)                                                  \
  static cordma::task<> body(test::bed& t);                                            \
  TEST_CASE(title " [uring]") { test::run_scripted(test::reactor_kind::uring, body); } \
  TEST_CASE(title " [asio]") { test::run_scripted(test::reactor_kind::asio, body); }   \
  static cordma::task<> body(test::bed& t)

// Has the whole case run once for each name, and gives the present one.
std::string_view each_of(std::span<const char* const> names);

template <class Row, std::size_t Size>
const Row& each_row(const Row (&rows)[Size]) {
  std::vector<const char*> names;
  for (const Row& row : rows) names.push_back(row.name);
  const std::string_view chosen = each_of(names);
  return *std::ranges::find(rows, chosen, &Row::name);
}

ibv_qp& pair_of(const connection& peer);
stand_in::counts counts_of(const connection& peer);
std::size_t calls_of(const char* call);
std::size_t live(const char* kind);

// Lets the library take in all that the device has for it. The device has no clock, so that takes
// a number of turns, and no particular time.
task<> settle(reactor& loop);
// The turns of the reactor while this sleeps.
task<std::size_t> turns_in(reactor& loop, std::chrono::milliseconds time);
task<> expect_new_connection_works(bed& t);

}  // namespace test
