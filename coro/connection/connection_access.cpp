#include <cordma/coro/connection/connection_access.hpp>

namespace cordma::detail {

result<> connection_access::revoke(const grant& granted) {
  result<bool> revoked;
  block_until([&] {
    revoked = link_.revoke(granted);
    return !revoked || *revoked;
  });
  if (!revoked) return revoked.error();
  return {};
}

void connection_access::close() {
  state_.begin_closing();
  state_.settle();
}

void connection_access::end(const error& cause) {
  state_.end(cause);
  state_.settle();
}

}  // namespace cordma::detail
