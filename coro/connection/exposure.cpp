#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/exposure.hpp>

namespace cordma {
namespace {

using namespace detail;

void revoke_now(exposure_state& state) {
  if (state.is_linked()) state.owner->revoke(state);
}

constexpr operation_kind revoking{
    .name = "revoke",
    .start =
        [](operation& started) {
          revoke_now(started.target<exposure_state>());
          started.succeed();
        },
    .inherits_stop = false,
};

}  // namespace

exposure::~exposure() {
  if (state_) state_->home->call([this] { revoke_now(*state_); });
}

remote_region exposure::region() const { return state_ ? state_->granted.region : remote_region{}; }

op<void> exposure::revoke() {
  operation_plan plan(revoking, state_ ? state_->home.get() : nullptr, state_.get());
  plan.keep_alive = state_;
  return op<void>(std::move(plan));
}

}  // namespace cordma
