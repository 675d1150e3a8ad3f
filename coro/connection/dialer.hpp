// The operations that make one connection: connecting, and accepting one request.
#pragma once

#include <memory>
#include <string_view>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/connection/context_state.hpp>

namespace cordma::detail {

// From any thread. A bad argument shows when the operation is awaited.
op<connection> dial(std::shared_ptr<context_state> context, std::string_view address,
                    const connection_options& options);
op<connection> answer(std::shared_ptr<context_state> context, std::unique_ptr<incoming> client,
                      result<settings> wanted);

}  // namespace cordma::detail
