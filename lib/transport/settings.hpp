#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/options.hpp>

namespace cordma::detail {

// A checked copy of connection_options, which owns the data that those refer to.
struct settings {
  static result<settings> from(const connection_options& given);

  connection_options options;  // with its views emptied
  std::vector<std::byte> private_data;
  std::optional<socket_address> source;
};

// The memory that one receive takes.
constexpr std::size_t receive_stride(std::size_t message_size) {
  return round_up(message_size, 64);
}

result<> check_private_data(const settings& wanted, std::size_t limit);

}  // namespace cordma::detail
