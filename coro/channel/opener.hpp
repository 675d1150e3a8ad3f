// The operation that exchanges hellos, and so makes a channel of a connection.
#pragma once

#include <cordma/coro/channel/channel.hpp>

namespace cordma::detail {

// From any thread. A bad argument shows when the operation is awaited.
op<channel> open_channel(connection_handle fresh, const channel_options& options);

}  // namespace cordma::detail
