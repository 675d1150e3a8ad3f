#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/coro/channel/kinds.hpp>

namespace cordma::detail::channel_kinds {

void start_send(operation& started) { started.target<channel_state>().start_send(started); }

void start_receive(operation& started) { started.target<channel_state>().start_receive(started); }

void start_close(operation& started) { started.target<channel_state>().start_close(started); }

void cancel_send(operation& pending, urgency how) {
  pending.target<channel_state>().cancel_send(pending, how);
}

void cancel_receive(operation& pending, urgency how) {
  pending.target<channel_state>().cancel_receive(pending, how);
}

void end_grace(operation& pending) { pending.target<channel_state>().on_grace_over(pending); }

void* send_at_once(const operation_plan& plan) {
  auto* const state = static_cast<channel_state*>(plan.target.object);
  return state->send_at_once(plan.arguments<std::span<const std::byte>>()) ? state : nullptr;
}

void* borrow_at_once(const operation_plan& plan) {
  return static_cast<channel_state*>(plan.target.object)->borrow_at_once();
}

}  // namespace cordma::detail::channel_kinds
