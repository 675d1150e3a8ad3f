#include <cordma/coro/connection/carrier.hpp>

namespace cordma::detail {

result<> carrier::revoke(const grant& granted) {
  result<bool> revoked;
  block_until([&] {
    revoked = link_.try_revoke(granted);
    return !revoked || *revoked;
  });
  if (!revoked) return revoked.error();
  return {};
}

void carrier::close() {
  state_.begin_closing();
  state_.settle();
}

void carrier::end(const error& cause) {
  state_.end(cause);
  state_.settle();
}

}  // namespace cordma::detail
