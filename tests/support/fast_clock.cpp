#include "tests/support/fast_clock.hpp"

#include <cstdlib>
#include <string_view>

#include <cordma/lib/base/time.hpp>

namespace test {
namespace {

bool transport_needs_no_other_thread() {
  const char* const given = std::getenv("CORDMA_TEST_ADDRESS");
  const std::string_view address = given != nullptr ? given : "";
  const bool is_stand_in = address == "rdma://198.51.100.1:0";
  return address.starts_with("shm:") ||
         (is_stand_in && std::getenv("CORDMA_STAND_IN_SEED") == nullptr);
}

foreign step_the_clock(cordma::reactor& loop) {
  constexpr std::chrono::microseconds pause(250);
  while (co_await loop.sleep_for(pause)) cordma::detail::clock::advance(19 * pause);
}

}  // namespace

fast_clock::fast_clock(cordma::reactor& loop) {
  if (transport_needs_no_other_thread()) steps_.emplace(step_the_clock(loop));
}

}  // namespace test
