#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connection/connection_state.hpp>

namespace cordma::detail {

void connection_maker::start(operation& started) {
  auto& self = started.target<connection_maker>();
  self.pending_ = &started;
  const error problem = self.wanted_ ? self.context_->refusal() : self.wanted_.error();
  if (is_set(problem)) return self.finish(problem);
  self.context_->add(self);
  self.begin(started);
}

void connection_maker::begin_handshake(result<std::unique_ptr<link>> begun) {
  if (!begun) return on_failed_handshake(begun.error());
  attempt_ = (new connection_state(*context_, std::move(*begun), wanted_->options,
                                   callback::to<&connection_maker::on_handshake>(this)))
                 ->make_handle();
}

void connection_maker::on_handshake() {
  const error failure = attempt_.get<connection_state>()->life().cause();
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
