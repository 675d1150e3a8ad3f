#include <algorithm>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/settings.hpp>

namespace cordma::detail {
namespace {

constexpr std::size_t largest_message = std::size_t{1} << 30;
constexpr std::uint32_t deepest_queue = 1U << 20;

std::string find_problem_with_sharing(const connection_options& given) {
  constexpr std::size_t fewest_buffers = 4;
  if (given.recv_depth == 0) {
    return "with recv_depth 0 the caller brings the memory, so shared_receive_memory must be 0";
  }
  const std::size_t least = fewest_buffers * receive_stride(given.max_message_size);
  if (given.shared_receive_memory >= least) return {};
  return text("shared_receive_memory is ", given.shared_receive_memory, " bytes, but must hold ",
              fewest_buffers, " messages of max_message_size: give at least ", least);
}

std::string find_problem(const connection_options& given) {
  if (given.max_message_size == 0 || given.max_message_size > largest_message) {
    return text("max_message_size is ", given.max_message_size, ", but must be from 1 to ",
                largest_message);
  }
  if (given.send_depth == 0) return "send_depth must be at least 1";
  if (given.recv_depth > deepest_queue) return text("recv_depth must be at most ", deepest_queue);
  if (std::min({given.connect_timeout, given.close_timeout, given.cancel_grace, given.keepalive})
          .count() < 0) {
    return "connect_timeout, close_timeout, cancel_grace and keepalive must not be negative";
  }
  if (given.ack_timeout.count() < 0) return "ack_timeout must not be negative";
  return given.shared_receive_memory != 0 ? find_problem_with_sharing(given) : std::string();
}

}  // namespace

result<settings> settings::from(const connection_options& given) {
  if (const std::string problem = find_problem(given); !problem.empty()) {
    return error(errc::invalid_argument, problem);
  }
  settings checked{given, {given.private_data.begin(), given.private_data.end()}, std::nullopt};
  checked.options.private_data = {};
  checked.options.source_address = {};
  if (const std::string_view source = trimmed(given.source_address); !source.empty()) {
    const auto parsed = socket_address::from_numeric(source, 0);
    if (!parsed) return concerning("source_address", parsed.error());
    checked.source = *parsed;
  }
  return checked;
}

result<> check_private_data(const settings& wanted, std::size_t limit) {
  if (wanted.private_data.size() <= limit) return {};
  return error(errc::invalid_argument, text("private_data has ", wanted.private_data.size(),
                                            " bytes, but the handshake carries at most ", limit));
}

}  // namespace cordma::detail
