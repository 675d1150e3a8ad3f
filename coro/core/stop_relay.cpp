#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/core/stop_relay.hpp>

namespace cordma::detail {

void stop_relay::trigger::operator()() const {
  self->fired_ = true;
  self->scheduler_->dispatch(self->cancel_);
}

void stop_relay::move_to(strand& sched, operation& pending) {
  detach();
  scheduler_ = sched.shared_from_this();
  watched_ = &pending;
  on_stop_.emplace(token_, trigger{this});
}

// It waits for a stop request under way, so a job must not call it on a relay that is in use.
void stop_relay::detach() {
  on_stop_.reset();
  if (fired_.load()) scheduler_->withdraw(cancel_);
  // Only if a suspended task outlives the one that awaited it by reference.
  if (watched_ != nullptr) {
    scheduler_->call([this] {
      if (watched_ != nullptr) std::exchange(watched_, nullptr)->forget_relay();
    });
  }
}

void stop_relay::cancel_watched() {
  if (watched_ != nullptr) watched_->cancel(errc::cancelled);
}

}  // namespace cordma::detail
