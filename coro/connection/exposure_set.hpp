#pragma once

#include <memory>

#include <cordma/coro/connection/exposure.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

class exposure_set;

// What is behind an `exposure`. It is in its set for as long as the peer has the right.
struct exposure_state final : list_hook<exposure_state>, buffer_use {
  exposure_state(strand& on, exposure_set& of, const grant& given)
      : owner(on.shared_from_this()), set(of), granted(given) {}

  // Does nothing the second time.
  void revoke();
  // The same for an operation, which may wait for the link.
  void start_revoke(operation& started);
  void release(const extent&) override { revoke(); }

  std::shared_ptr<strand> owner;
  op_target target{owner.get(), this};
  exposure_set& set;
  grant granted;
  std::uint64_t ticket = 0;  // of the link's request that prepares its revocation
  error failure;             // of its revocation
};

// The exposures of one connection. Used on the strand.
class exposure_set : immovable {
 public:
  // `on_revoked` follows each revocation. If `failure` is then set, it must end the connection.
  exposure_set(context_connection& owner, link& source, callback on_revoked)
      : owner_(owner), link_(source), on_revoked_(on_revoked) {}

  exposure add(const slice& memory, const grant& granted);
  bool empty() const { return active_.empty(); }
  const error& failure() const { return failure_; }
  void revoke_all() {
    while (!active_.empty()) active_.front().revoke();
    while (!revoking_.empty()) finish_first_revoke();
  }
  // After an event of the link.
  void advance() {
    while (!revoking_.empty() &&
           revoking_.front().target<exposure_state>().ticket <= link_.counters.finished) {
      finish_first_revoke();
    }
  }

 private:
  friend exposure_state;

  void finish_first_revoke();

  context_connection& owner_;
  link& link_;
  callback on_revoked_;
  list<exposure_state, exposure_state> active_;
  operation_queue revoking_;
  error failure_;
};

}  // namespace cordma::detail
