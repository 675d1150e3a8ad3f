// The transport under test. The environment names it, and a test fails where it does not:
//   CORDMA_TEST_ADDRESS     where to listen, with port 0, such as rdma://192.0.2.2:0
//   CORDMA_TEST_ADDRESS_V6  the same in IPv6
//   CORDMA_TEST_SOURCE      optional: the clients' IPv4 address, to cross from another device
//   CORDMA_TEST_SHARED      optional: if set, connections share their receives wherever they can
#pragma once

#include <string>

#include "tests/support/harness.hpp"

namespace test {

std::string setting(const char* name);

// Put `needs_back_pressure *` before the title of a case that waits for a sender to be held back.
inline const doctest::test_suite needs_back_pressure("back_pressure");
// Likewise for one that closes while the peer's reactor does not run.
inline const doctest::test_suite needs_passive_delivery("passive_delivery");

// Whether cordma itself moves the bytes, so that it can end any operation at once.
template <class Peer>
bool can_withdraw(const Peer& peer) {
  return peer.transport() != "rdma";
}

inline bool is_iwarp(const connection& peer) {
  return peer.transport() == "rdma" && !peer.info().has_immediates;
}
// iWARP does not say why a connection has broken, so there these and all others are `peer_lost`.
inline errc as_reported(const connection& peer, errc cause) {
  return is_iwarp(peer) ? errc::peer_lost : cause;
}
inline rights with_atomics_if_any(const connection& peer, rights others) {
  return peer.info().has_atomics ? others | rights::atomic : others;
}
// Follows the write with a message: an immediate if there are any, and otherwise an empty send.
task<> write_and_notify(connection& peer, send_op write, std::uint32_t value);
task<> expect_notice(connection& peer, std::uint32_t value);

// Waits for the threads that hold what is left of abandoned connects.
void await_background_calls();

struct ends {
  connection client, server;
};

// A buffer that one end has exposed to the other.
struct shared_memory {
  buffer memory;
  exposure right;
  remote_region region;
};

struct bed {
  explicit bed(reactor& given, context_options options = {})
      : loop(given), context(given, options) {}

  virtual ~bed() = default;

  virtual listener listen(connection_options options = {});
  op<connection> dial(const listener& target, connection_options options = {});
  task<ends> connect(connection_options options = {});
  task<ends> connect(connection_options client, connection_options server);

  buffer allocate(std::size_t size) { return must(context.allocate(size)); }
  buffer allocate_pattern(std::size_t size, std::uint64_t seed);
  task<shared_memory> share(connection& owner, std::size_t size, rights access);

  // Sends to a peer on this reactor that does not read, until nothing more goes. Message n has
  // pattern n. Returns how many were accepted.
  task<std::size_t> stall(connection& sender, std::size_t size = 8192);

  reactor& loop;
  cordma::context context;
  // In place of what the environment says.
  const char* listens_on = nullptr;
  const char* dials_from = nullptr;
};

// The same as bed::stall, for a peer on another thread or in another process.
task<std::size_t> stall_in_real_time(connection& sender, std::size_t size = 8192);

// For a child process: connects, and runs the body.
void run_as_client(const std::string& address, task<> (*body)(bed&, connection&),
                   reactor_kind kind = reactor_kind::uring);

// On a connection or a channel. Message n has `size` bytes of pattern n.
template <class Peer>
task<> send_patterns(Peer& peer, std::size_t count, std::size_t size) {
  for (std::size_t number = 0; number < count; ++number) {
    const auto bytes = pattern(size, number);
    must(co_await peer.send(bytes));
  }
}

template <class Peer>
task<> expect_patterns(Peer& peer, std::size_t count, std::size_t size) {
  for (std::size_t number = 0; number < count; ++number) {
    const message next = must(co_await peer.recv());
    REQUIRE_MESSAGE(holds_pattern(next.bytes(), size, number), "message ", number);
  }
}

// Shows that both directions still work.
template <class Ends>
task<> expect_healthy(Ends& both) {
  co_await send_patterns(both.client, 1, 33);
  co_await expect_patterns(both.server, 1, 33);
  co_await send_patterns(both.server, 1, 34);
  co_await expect_patterns(both.client, 1, 34);
}

}  // namespace test
