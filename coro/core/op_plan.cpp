#include <cordma/coro/core/op_plan.hpp>

namespace cordma::detail {

constinit const op_target target_ref::nowhere;

op_plan::owned_parts& op_plan::owned() {
  if ((options_ & has_owned) == 0) ::new (&owned_) owned_parts;
  options_ |= has_owned;
  return owned_;
}

void op_plan::move_owned_from(op_plan& other) {
  ::new (&owned_) owned_parts(std::move(other.owned_));
}

void op_plan::destroy_owned() { owned_.~owned_parts(); }

void op_plan::add_stop_token(const std::stop_token& token) {
  if (token.stop_possible()) owned().stop.add(token);
}

void op_plan::keep_alive(std::shared_ptr<void> state) { owned().state = std::move(state); }

}  // namespace cordma::detail
