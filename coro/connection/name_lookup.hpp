#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/address/socket_address.hpp>

namespace cordma::detail {

// Looks a name up on a thread of its own, since the system's resolver blocks and cannot be
// cancelled. It is used on the strand; destroying it drops the answer.
class name_lookup : pinned {
 public:
  using answer = result<std::vector<socket_address>>;

  name_lookup() = default;
  ~name_lookup();

  // Calls `on_answer` later, on the strand, unless this fails.
  result<> start(strand& home, std::string host, std::uint16_t port, callback on_answer);
  answer take_answer();

 private:
  struct errand;
  std::shared_ptr<errand> errand_;
};

}  // namespace cordma::detail
