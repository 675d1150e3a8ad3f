#pragma once

#include <memory>
#include <string_view>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {

// Connects. From any thread. A bad argument shows when the operation is awaited.
op<connection> dial(std::shared_ptr<context_state> context, std::string_view address,
                    const connection_options& options);

}  // namespace cordma::detail
