#include <atomic>
#include <cstdint>
#include <cstdlib>

#include <cordma/lib/base/exit.hpp>
#include <cordma/lib/base/process_mutex.hpp>

namespace cordma::detail {
namespace {

// A handler cannot be removed, so a program that calls this without end must not get one each time.
constexpr std::uint64_t most_exit_handlers = 1024;

constinit std::atomic<std::uint64_t> exit_handlers = 0;
constinit std::atomic<bool> exit_has_begun = false;

}  // namespace

// Handlers and destructors run newest first, so each call needs a handler of its own.
void watch_for_exit() {
  if (exit_handlers++ >= most_exit_handlers) return;
  const forks_delayed meanwhile;
  std::atexit([] { exit_has_begun = true; });
}

bool is_exiting() { return exit_has_begun; }

}  // namespace cordma::detail
