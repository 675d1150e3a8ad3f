#include <cordma/lib/base/gate.hpp>
#include <cordma/lib/transport/ofi/library_call.hpp>

namespace cordma::detail::ofi {
namespace {

constinit gate exit_gate;
constinit thread_local unsigned calls_under_way = 0;

// This runs after the program's static destructors, which may still use or join a reactor, and
// before the destructor of a library that was loaded later.
[[gnu::destructor(101)]] void stop_other_threads_calls() {
  exit_gate.close(calls_under_way++ != 0);
}

}  // namespace

library_call::library_call() {
  if (calls_under_way++ == 0) exit_gate.enter();
}

library_call::~library_call() {
  if (--calls_under_way == 0) exit_gate.leave();
}

}  // namespace cordma::detail::ofi
