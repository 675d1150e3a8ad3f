#pragma once

#include <memory>
#include <vector>

#include <cordma/coro/core/background_thread.hpp>
#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/address/address.hpp>

namespace cordma::detail {

// Looks a name up on a thread of its own, since the system's resolver blocks and cannot be
// cancelled. It is used on the strand; destroying it drops the answer.
class name_lookup : immovable {
 public:
  using answer = result<std::vector<endpoint>>;

  name_lookup() = default;

  ~name_lookup() {
    if (state_) state_->on_answer = {};
  }

  // Calls `on_answer` later, on the strand, unless this fails.
  result<> start(strand& owner, const address& where, callback on_answer) {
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

  answer take_answer() { return std::move(state_->found); }

 private:
  struct lookup_state {
    void deliver() {
      const std::shared_ptr<lookup_state> alive = std::move(until_delivered);
      if (on_answer) on_answer();
    }

    callback on_answer;
    answer found;
    std::shared_ptr<lookup_state> until_delivered;  // itself
    job delivery{callback::to<&lookup_state::deliver>(this)};
  };

  std::shared_ptr<lookup_state> state_;
};

}  // namespace cordma::detail
