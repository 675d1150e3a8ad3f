// Agrees on the MTU of a RoCE connection. The kernel takes it from the client's interface alone,
// and a server with a smaller one would lose every full packet. So that server rejects the client,
// and names its MTU in the reason. A client that can read the reason asks again.
#pragma once

#include <infiniband/sa.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include <cordma/lib/rdma/cm_id.hpp>

namespace cordma::detail {

// For a server: the reason to reject a request whose packets would be too large for its port.
std::optional<std::string> mtu_objection(const cm_id& request);

// For a client: the path of the rejected id with the server's MTU, if the reason is that objection.
// The MTU is smaller each time, so a client asks only a few times.
std::optional<ibv_path_data> path_after_objection(const cm_id& rejected,
                                                  std::span<const std::byte> reason);

}  // namespace cordma::detail
