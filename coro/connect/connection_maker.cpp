#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connection/connection_state.hpp>

namespace cordma::detail {

bool connection_maker::begin(operation& started) {
  pending_ = &started;
  const error problem = wanted_ ? context_->refusal() : wanted_.error();
  if (is_set(problem)) {
    finish(problem);
    return false;
  }
  context_->add(*this);
  return true;
}

void connection_maker::shake_hands(result<std::unique_ptr<link>> begun) {
  if (!begun) return on_failed_handshake(begun.error());
  attempt_ = connection_state::begin(*context_, std::move(*begun), wanted_->options,
                                     callback::to<&connection_maker::on_handshake>(this));
}

void connection_maker::on_handshake() {
  const error failure = state_of(attempt_).handshake_failure();
  if (is_set(failure)) return on_failed_handshake(failure);
  finish(maker::make<connection>(std::move(attempt_)));
}

void connection_maker::finish(result<connection> outcome) {
  context_member::unlink();
  release_resources();
  attempt_ = {};
  if (!outcome) return pending_->fail(outcome.error());
  pending_->succeed(std::move(*outcome));
}

}  // namespace cordma::detail
