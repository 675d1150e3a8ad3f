#include <cordma/coro/connection/exposure_set.hpp>

namespace cordma {
namespace detail {

exposure exposure_set::add(const slice& memory, const grant& granted) {
  auto added = std::make_shared<exposure_state>(context_.get_scheduler(), *this, granted);
  if (memory.size() != 0) {
    active_.push_back(*added);
    context_.buffer_uses().add(*added, slice_access::extent_of(memory));
  }
  return maker::make<exposure>(std::move(added));
}

void exposure_state::revoke() {
  if (!list_hook<exposure_state>::is_linked()) return;
  list_hook<exposure_state>::unlink();
  buffer_use::unlink();
  failure = set.link_.revoke(granted).error();
  if (is_set(failure)) set.failure_ = failure;
  set.on_revoked_();
}

}  // namespace detail

exposure::~exposure() {
  if (state_) state_->owner->call([this] { state_->revoke(); });
}

remote_region exposure::region() const { return state_ ? state_->granted.region : remote_region{}; }

op<void> exposure::revoke() {
  static constexpr detail::op_type type{"revoke", [](detail::operation& started) {
                                          auto& state = started.target<detail::exposure_state>();
                                          state.revoke();
                                          started.finish(state.failure);
                                        }};
  return detail::op_holding<void>(type, state_).shielded();
}

}  // namespace cordma
