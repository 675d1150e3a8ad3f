#include "tests/rdma_support/streams.hpp"

#include <stdexcept>

namespace test {
namespace {

constexpr std::size_t streamed_size = 5000;  // more than one packet

}

task<error> send_until_failure(connection& peer, std::size_t& count) {
  for (;; ++count) {
    const auto bytes = pattern(streamed_size, count);
    const result<> sent = co_await peer.send(bytes);
    if (!sent) co_return sent.error();
  }
}

task<error> receive_until_failure(connection& peer, std::size_t& count) {
  for (;; ++count) {
    const result<message> next = co_await peer.recv();
    if (!next) co_return next.error();
    if (!holds_pattern(next->bytes(), streamed_size, count)) {
      throw std::runtime_error("message " + std::to_string(count) + " is damaged or out of order");
    }
  }
}

task<error> write_until_failure(connection& peer, transfer what, std::size_t& count) {
  for (;; ++count) {
    const result<> written = co_await peer.write(std::span(&what, 1));
    if (!written) co_return written.error();
  }
}

task<error> read_until_failure(connection& peer, transfer what, std::size_t& count) {
  for (;; ++count) {
    const result<> fetched = co_await peer.read(std::span(&what, 1));
    if (!fetched) co_return fetched.error();
  }
}

}  // namespace test
