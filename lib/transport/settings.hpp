#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/options.hpp>

namespace cordma::detail {

// While its request on RDMA has no answer, a client asks the TCP listener to take it unless:
enum class fallback_condition : std::uint8_t {
  none,
  unless_served,  // the server listens on RDMA at that address;
  unless_heard,   // it has had a request there from the client's host, since the client began.
};

struct fallback_terms {
  fallback_condition condition = fallback_condition::none;
  std::chrono::milliseconds waited{0};  // since the client began
};

// A checked copy of connection_options, which owns the data that those refer to.
struct settings {
  static result<settings> from(const connection_options& given);

  connection_options options;  // with its views emptied
  std::vector<std::byte> private_data;
  std::optional<socket_address> source;
  fallback_terms fallback;
};

// The memory that one receive takes.
constexpr std::size_t receive_stride(std::size_t message_size) {
  return round_up(message_size, 64);
}

result<> check_private_data(const settings& wanted, std::size_t limit);

}  // namespace cordma::detail
