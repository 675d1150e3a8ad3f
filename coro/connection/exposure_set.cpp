#include <vector>

#include <cordma/coro/connection/exposure_set.hpp>

namespace cordma {
namespace detail {

exposure exposure_set::add(const slice& memory, const grant& granted) {
  std::shared_ptr<exposure_state> added(
      new exposure_state{.owner = strand_.shared_from_this(),
                         .set = this,
                         .memory = slice_access::extent_of(memory),
                         .granted = granted});
  if (memory.size() != 0) active_.push_back(*added);
  return maker::make<exposure>(std::move(added));
}

// An error counts as done, since it ends the connection.
bool exposure_set::try_revoke(exposure_state& one) {
  const result<bool> revoked = link_.revoke(one.granted);
  one.unlink();
  if (revoked && !*revoked) return revoking_.push_back(one), false;
  one.failure = revoked.error();
  if (!revoked) failure_ = one.failure;
  one.revokers.finish_all(one.failure);
  on_revoked_();
  return true;
}

// A failure ends the connection, which comes here again. So the rest stay where that finds them.
void exposure_set::try_each(exposure_list& some) {
  for (std::size_t left = some.size(); left != 0 && !some.empty(); --left) try_revoke(some.front());
}

void exposure_set::try_revoke_all() {
  try_each(revoking_);
  try_each(active_);
}

void exposure_set::release_memory(const extent& memory) {
  std::vector<exposure_state*> found;
  for (exposure_list* some : {&active_, &revoking_}) {
    for (exposure_state& each : *some) {
      if (each.memory == &memory) found.push_back(&each);
    }
  }
  for (exposure_state* each : found) {
    block_until([&] { return !each->is_linked() || try_revoke(*each); });
  }
}

}  // namespace detail

exposure::~exposure() {
  if (!state_) return;
  state_->owner->call([this] {
    detail::block_until(
        [this] { return !state_->is_linked() || state_->set->try_revoke(*state_); });
  });
}

remote_region exposure::region() const { return state_ ? state_->granted.region : remote_region{}; }

op<void> exposure::revoke() {
  static constexpr detail::op_type type{"revoke", [](detail::operation& started) {
                                          auto& state = started.target<detail::exposure_state>();
                                          if (!state.is_linked())
                                            return started.finish(state.failure);
                                          state.revokers.push_back(started);
                                          state.set->try_revoke(state);
                                        }};
  return detail::op_holding<void>(type, state_).shielded();
}

}  // namespace cordma
