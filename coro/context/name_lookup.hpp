#pragma once

#include <memory>
#include <vector>

#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/address/endpoint.hpp>

namespace cordma::detail {

// Looks a name up on a thread of its own, since the system's resolver blocks and cannot be
// cancelled. It is used on the strand; destroying it drops the answer.
class name_lookup : immovable {
 public:
  using answer = result<std::vector<endpoint>>;

  name_lookup() = default;
  ~name_lookup();

  // Calls `on_answer` later, on the strand, unless this fails.
  result<> start(strand& owner, const address& where, callback on_answer);
  answer take_answer();

 private:
  struct lookup_state;
  std::shared_ptr<lookup_state> state_;
};

}  // namespace cordma::detail
