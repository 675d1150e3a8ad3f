#pragma once

#include <memory>

#include <cordma/coro/connection/exposure.hpp>
#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

class exposure_set;

// What is behind an `exposure`. It is in its set for as long as the peer has the right.
struct exposure_state : list_hook<exposure_state> {
  std::shared_ptr<strand> owner;
  op_target target{owner.get(), this};
  exposure_set* set;
  const extent* memory;
  grant granted;
  operation_queue revokers;
  error failure;  // of its revocation
};

// The exposures of one connection, and the revocations that wait for a copy of the peer's to end.
// Used on the strand.
class exposure_set : immovable {
 public:
  // `on_revoked` follows each revocation. If `failure` is then set, it must end the connection.
  exposure_set(strand& owner, link& source, callback on_revoked)
      : strand_(owner), link_(source), on_revoked_(on_revoked) {}

  exposure add(const slice& memory, const grant& granted);
  bool empty() const { return active_.empty() && revoking_.empty(); }
  const error& failure() const { return failure_; }

  // False while a copy of the peer's is under way. `advance` then completes it.
  bool try_revoke(exposure_state& one);
  void try_revoke_all();
  // After an event of the link.
  void advance() {
    if (!is_empty(revoking_)) try_each(revoking_);
  }
  // Blocks until those of that memory are revoked.
  void release_memory(const extent& memory);

 private:
  using exposure_list = list<exposure_state, exposure_state>;
  void try_each(exposure_list& some);

  strand& strand_;
  link& link_;
  callback on_revoked_;
  exposure_list active_, revoking_;
  error failure_;
};

}  // namespace cordma::detail
