#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/coro/core/background_thread.hpp>

namespace cordma::detail {

struct name_lookup::lookup_state {
  void deliver() {
    const std::shared_ptr<lookup_state> alive = std::move(until_delivered);
    if (on_answer) on_answer();
  }

  callback on_answer;
  answer found;
  std::shared_ptr<lookup_state> until_delivered;  // itself
  job delivery{callback::to<&lookup_state::deliver>(this)};
};

name_lookup::~name_lookup() {
  if (state_) state_->on_answer = {};
}

result<> name_lookup::start(strand& owner, const address& where, callback on_answer) {
  state_ = std::make_shared<lookup_state>();
  state_->on_answer = on_answer;
  auto work = [shared = state_, owner = owner.shared_from_this(), where] {
    shared->found = look_up(where);
    shared->until_delivered = shared;
    owner->dispatch(shared->delivery);
  };
  auto started = start_background_thread("the name look-up", std::move(work));
  if (!started) return started.error();
  started->detach();
  return {};
}

name_lookup::answer name_lookup::take_answer() { return std::move(state_->found); }

}  // namespace cordma::detail
