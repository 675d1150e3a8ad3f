#pragma once

#include <memory>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {

// Accepts one request. From any thread. A bad argument shows when the operation is awaited.
op<connection> answer(std::shared_ptr<context_state> context, std::unique_ptr<incoming> client,
                      result<settings> wanted);

}  // namespace cordma::detail
