// Makes the operations that end with a new connection.
#pragma once

#include <memory>
#include <string_view>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {

// Any thread may call these. A bad argument is reported when the operation is awaited.
op<connection> make_connect_op(std::shared_ptr<context_state> context, std::string_view address,
                               const connection_options& options);
op<connection> make_accept_op(std::shared_ptr<context_state> context,
                              std::unique_ptr<incoming> client, result<settings> wanted);

}  // namespace cordma::detail
