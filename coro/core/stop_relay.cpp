#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/core/stop_relay.hpp>

namespace cordma::detail {

void any_stop_token::add(const std::stop_token& added) {
  struct pair {
    pair(any_stop_token given, const std::stop_token& other)
        : earlier(std::move(given)),
          first(earlier.token(), stop_forwarder{either}),
          second(other, stop_forwarder{either}) {}

    any_stop_token earlier;
    std::stop_source either;
    std::stop_callback<stop_forwarder> first, second;
  };
  if (!token_.stop_possible()) {
    token_ = added;
  } else if (added.stop_possible() && added != token_) {
    const auto both = std::make_shared<pair>(std::move(*this), added);
    token_ = both->either.get_token();
    forwarders_ = both;
  }
}

stop_relay::stop_relay(any_stop_token given) : stop_(std::move(given)) {
  on_stop_.emplace(token(), trigger{this});
}

void stop_relay::trigger::operator()() const {
  self->fired_ = true;
  if (self->strand_) self->strand_->dispatch(self->cancel_);
}

void stop_relay::move_to(strand& owner, operation& pending) {
  detach();
  strand_ = owner.shared_from_this();
  watched_ = &pending;
  on_stop_.emplace(token(), trigger{this});
}

// It waits for a stop request under way, so a job must not call it on a relay that is in use.
void stop_relay::detach() {
  on_stop_.reset();
  if (strand_ && fired_.load()) strand_->withdraw(cancel_);
  // Only if a suspended task outlives the one that awaited it by reference.
  if (watched_ != nullptr) {
    strand_->call([this] {
      if (watched_ != nullptr) std::exchange(watched_, nullptr)->forget_relay();
    });
  }
}

void stop_relay::cancel_watched() {
  if (watched_ != nullptr) watched_->cancel(errc::cancelled);
}

}  // namespace cordma::detail
