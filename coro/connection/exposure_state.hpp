#pragma once

#include <memory>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

class connection_state;

// It stands in its connection's list for as long as the peer has the right.
struct exposure_state : list_hook<exposure_state> {
  std::shared_ptr<scheduler> sched;
  connection_state* owner = nullptr;
  const extent* memory = nullptr;
  grant granted;
  error failure;  // of its revocation
};

}  // namespace cordma::detail
