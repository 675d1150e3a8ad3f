#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/exposure.hpp>

namespace cordma {
namespace {

using namespace detail;

bool try_revoke(exposure_state& state) {
  return !state.is_linked() || state.owner->try_revoke(state);
}

void advance_revocation(operation& pending) {
  auto& state = pending.target<exposure_state>();
  if (!try_revoke(state)) return pending.set_alarm(clock::now() + revocation_retry);
  if (is_set(state.failure)) pending.set_failure(state.failure);
  pending.succeed();
}

constexpr operation_kind revoking{
    .name = "revoke",
    .start = advance_revocation,
    .on_alarm = advance_revocation,
    .inherits_stop = false,
};

}  // namespace

exposure::~exposure() {
  if (!state_) return;
  state_->sched->call([this] { block_until([this] { return try_revoke(*state_); }); });
}

remote_region exposure::region() const { return state_ ? state_->granted.region : remote_region{}; }

op<void> exposure::revoke() {
  return op_holding<void>(revoking, state_ ? state_->sched.get() : nullptr, state_);
}

}  // namespace cordma
