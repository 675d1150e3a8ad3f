#include <doctest/doctest.h>

#include <chrono>

#include <cordma/lib/mesh/redial.hpp>

using cordma::detail::mesh_redial;

TEST_CASE("a mesh calls a busy peer for good, and an overloaded one for as long as its patience") {
  using std::chrono::milliseconds;
  mesh_redial redial(milliseconds(1000));
  for (int calls = 0; calls < 1000; ++calls) {
    REQUIRE(redial.pause_after(mesh_redial::setback::busy).value() <= milliseconds(500));
  }
  milliseconds total(0);
  while (const auto pause = redial.pause_after(mesh_redial::setback::overloaded)) total += *pause;
  CHECK(total.count() == 15'500);
  redial.reset();
  CHECK(redial.pause_after(mesh_redial::setback::overloaded) == milliseconds(10));
  CHECK(!redial.pause_after(mesh_redial::setback::final));
}

TEST_CASE("a mesh's waits for a greeting double, and add up to its patience") {
  using std::chrono::milliseconds;
  mesh_redial redial(milliseconds(1000));
  milliseconds total = redial.greeting_limit();
  while (redial.pause_after(mesh_redial::setback::interrupted)) total += redial.greeting_limit();
  CHECK(total == mesh_redial::longest_wait(milliseconds(1000)));
  CHECK(mesh_redial::longest_wait(milliseconds::max()) == milliseconds::max());
}
