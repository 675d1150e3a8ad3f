#include <utility>

#include <cordma/coro/task/trampoline.hpp>
#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {
namespace {

struct trampoline;
constinit thread_local trampoline* innermost = nullptr;

struct trampoline : immovable {
  trampoline() : outer(std::exchange(innermost, this)) {}
  ~trampoline() { innermost = outer; }

  trampoline* outer;
  std::coroutine_handle<> running;
  std::coroutine_handle<> next;
};

}  // namespace

// A coroutine that a trampoline resumed is about to return to it, and so can leave it the rest.
void transfer_control(std::coroutine_handle<> suspending, std::coroutine_handle<> next) {
  if (innermost != nullptr && suspending && innermost->running == suspending) {
    innermost->running = nullptr;
    innermost->next = next;
    return;
  }
  trampoline loop;
  for (; next; next = std::exchange(loop.next, nullptr)) {
    loop.running = next;
    next.resume();
  }
}

}  // namespace cordma::detail
