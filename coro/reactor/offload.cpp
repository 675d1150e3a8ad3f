#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/reactor/blocking_call.hpp>
#include <cordma/coro/reactor/reactor.hpp>

namespace cordma {
namespace {

using namespace detail;

void finish_offload(operation* pending) { pending->succeed(); }

void start_offload(operation& started) {
  const auto call =
      blocking_call::start(started.get_scheduler(), pool_purpose::offload,
                           started.request<callback>(), callback::to<finish_offload>(&started));
  if (!call) return started.fail(call.error());
  started.make_progress<blocking_call*>() = *call;
}

void cancel_offload(operation& pending, urgency how) {
  if (how != urgency::at_once) return;
  // The user's function may itself be waiting for the strand.
  strand* const owner = &pending.get_scheduler();
  pending.progress<blocking_call*>()->give_up(callback::to<&strand::read_mail>(owner));
  stop_waiting(pending, how);
}

constexpr op_type offload_type{
    .name = "offload", .start = start_offload, .cancel = cancel_offload, .changes_thread = true};

}  // namespace

op<void> reactor::call_on_pool(callback work) {
  return op<void>(offload_type, scheduler_->target, work).shielded();
}

}  // namespace cordma
