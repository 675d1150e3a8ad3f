// Reads a port's GID table and its files in sysfs. Both readers of the table return the entries in
// use, by port and then by index.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/lib/base/first_line.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/inspection/port_attributes.hpp>

namespace cordma::detail {

// `unsupported` where the kernel or the provider lacks the call.
result<std::vector<gid_entry>> read_gids_at_once(ibv_context& context,
                                                 std::span<const port_attributes> ports);
result<std::vector<gid_entry>> read_gids_one_by_one(ibv_context& context,
                                                    std::span<const port_attributes> ports);

// The first line of a file in the port's folder; empty if it cannot be read.
inline std::string read_port_file(const ibv_context& context, std::uint32_t port,
                                  std::string_view name) {
  return first_line_of(text(context.device->ibdev_path, "/ports/", port, "/", name));
}

}  // namespace cordma::detail
