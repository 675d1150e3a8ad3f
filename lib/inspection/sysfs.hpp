#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>
#include <string_view>

#include <cordma/lib/base/first_line.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

// The first line of a file in the port's folder; empty if it cannot be read.
inline std::string read_port_file(const ibv_context& context, std::uint32_t port,
                                  std::string_view name) {
  return first_line_of(text(context.device->ibdev_path, "/ports/", port, "/", name));
}

}  // namespace cordma::detail
