#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <cordma/coro/connect/context.hpp>

namespace cordma {
namespace detail {
class server_state;
}

namespace rpc {

// One call, at the server. It may outlive its handler and its server. What holds for its
// operations:
//
// Lifetime: memory given to one stays valid until it resumes, and is not touched after that.
// Thread: they run on the reactor that called the handler. Any thread may start one with an Asio
//   token, call the other functions, or destroy the request.
// Errors: once the caller has given up or is gone, `cancelled`, timed_out or the cause of the
//   connection's end. invalid_argument once it is answered. A bad argument fails that one alone.
// Cancellation: as `op` describes. On verbs a read or a write first waits for the client to let go
//   of the memory; if that takes longer than cancel_grace, the connection is aborted.
class request {
 public:
  request() = default;  // Its operations fail with invalid_argument.
  request(request&&) noexcept = default;
  request& operator=(request&&) noexcept = default;
  // Fails the call, unless it is answered or a reply is under way.
  ~request() = default;

  std::span<const std::byte> bytes() const;  // valid while the request lives
  std::size_t in_size() const;
  std::size_t out_size() const;

  // Fills the slice from the caller's `in`. Errors: invalid_argument beyond in_size().
  op<void> read(slice into, std::uint64_t offset = 0);
  // Puts the slice into the caller's `out`. If it fails, that part of `out` may hold anything.
  // Errors: invalid_argument beyond out_size().
  op<void> write(slice from, std::uint64_t offset = 0);

  // Follows the reads and writes under way, copies the bytes, and resumes once the last are queued.
  // Success is no receipt. Cancelled, it leaves the request unanswered. Errors: message_too_large.
  op<void> reply(std::span<const std::byte> bytes = {});
  // The caller gets call_failed, with the text's first 1,024 bytes. It does nothing once answered.
  void fail(std::string_view text);

  std::string peer_address() const;
  // Where its handler runs: 0 in the server's own context, and from 1 in the added ones, in order.
  std::size_t context_index() const;
  // When the caller gives up, by this host's clock.
  std::optional<std::chrono::steady_clock::time_point> deadline() const;

 private:
  friend detail::maker;
  explicit request(detail::state_handle state) : state_(std::move(state)) {}

  detail::state_handle state_;
};

struct server_options {
  connection_options connection = {};
  // For requests and replies. The smaller of the two sides' limits holds.
  std::size_t max_message_size = 64 << 20;
  // In progress, over all clients. Each context has an equal share. Further calls wait.
  std::size_t max_calls = 4096;
  std::size_t max_clients = 65536;  // Further ones are rejected.
  // Unless 0, a connection with no call for once or twice this long is closed.
  std::chrono::milliseconds idle_timeout{0};
  // Unless 0, a client that keeps calls waiting for it, and is silent for once or twice this long,
  // has all its calls failed with timed_out. That frees what their handlers hold.
  std::chrono::milliseconds stall_timeout{10000};
};

// Serves one address. Any thread may use it, one at a time, or destroy it, which stops run().
class server {
 public:
  // It listens from now on, as context::listen does, and has the same errors.
  static result<server> open(context& home, std::string_view address, server_options options = {});

  server() = default;  // Its operations fail with invalid_argument.
  server(server&&) noexcept = default;
  server& operator=(server other) noexcept {
    state_.swap(other.state_);
    return *this;
  }
  ~server();

  // These two throw failure (invalid_argument) once run() has begun.
  //
  // The handler is called on the reactor of the client's context, and so with added contexts on
  // several threads at once. It replaces any earlier one. Its stop token fires when the caller
  // gives up or is gone, or the server stops. An exception fails the call, or is dropped if that is
  // answered. A name has at most 255 bytes.
  void on(std::string_view method, std::function<task<>(request)> handler);
  // Clients go to the server's own context and the added ones in turn. Their reactors must run.
  void add_context(context& added);

  // In a form that a client takes, with port 0 filled in.
  std::string address() const;

  // Serves until it is drained or stopped, and ends once all handlers and connections have. A stop
  // fails the calls in progress with `closed`. It goes to the reactor of the server's own context.
  // Throws failure if the listener fails, or it has run before.
  task<> run();
  // Takes no more clients or calls, answers those that it has, and resumes when run() is over; so a
  // handler must not await it. A client that holds it up and is silent for close_timeout is cut
  // off. It fails only when cancelled, and then goes on in the background.
  op<void> drain();

 private:
  std::shared_ptr<detail::server_state> state_;
};

}  // namespace rpc
}  // namespace cordma
