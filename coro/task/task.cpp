#include <utility>

#include <cordma/coro/task/task.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/recycler.hpp>
#include <cordma/lib/error/misuse.hpp>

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

void report_miscompiled_task() {
  abort_with(
      "the compiler has miscompiled a task, as GCC 12.2 does where co_await is the condition "
      "of an if, loop or switch in a coroutine with no local variable. Name the result first, "
      "as in `auto sent = co_await peer.send(bytes); if (!sent) ...`");
}

void* promise_base::operator new(std::size_t size) { return take_recycled(size); }

void promise_base::operator delete(void* frame, std::size_t size) noexcept { recycle(frame, size); }

void promise_base::inherit(const std::stop_token& token) {
  if (relay_ != nullptr) return;
  if (!is_shielded) own_stop.add(token);
  relay_ = &own_relay_.emplace(std::move(own_stop));
}

// A coroutine that a trampoline resumed is about to return to it, so that trampoline resumes
// `next`.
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
