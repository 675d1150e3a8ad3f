#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/connect/context.hpp>

namespace cordma {
// Identifies a peer within one mesh only. The default value identifies no peer.
enum class peer_id : std::uint32_t {};

struct envelope {
  peer_id from;
  result<message> body;  // An error here is that peer's alone; the next send connects again.
};

struct mesh_options {
  connection_options connection = {};
  channel_options channel = {};
  // Beyond it the longest-idle channel is closed, losing nothing. No send waits for that.
  std::size_t max_connections = 1024;
  // The limit on peers that connected to us and were never given to add_peer. Beyond it the one
  // longest without a channel is forgotten, or else the new peer is rejected.
  std::size_t max_unknown_peers = 16384;
};

// Messages of any size to and from many peers, in order between each two. What holds for every
// operation:
//
// Lifetime: memory given to it stays valid until it resumes, and is not touched after that.
// Thread: it runs on the context's reactor. Any thread may start one with an Asio token, call the
//   functions that are no operations, or destroy the mesh. From another thread, open, add_peer and
//   address_of wait for the reactor's present turn; nothing else does.
// Order: any number may wait; sends to one peer are served in the order started, as are receives.
// Errors: one that concerns a peer names it, and holds up no other.
// Cancellation: as `op` describes. Nothing is ever posted, so it ends at once.
//
// An open mesh always accepts connections, and so keeps io_context::run() from returning.
class mesh {
 public:
  // Copies its arguments. A host name is looked up in this call, which blocks; so where a reactor
  // runs, use async_open for an address that may have one. Errors: those of context::listen.
  static result<mesh> open(context& owner, std::string_view listen_address,
                           mesh_options options = {});
  // The same as an operation on the context's reactor, which looks a name up on another thread.
  // Errors: also `cancelled` if the context is destroyed. Cancelling leaves nothing behind.
  static op<mesh> async_open(context& owner, std::string_view listen_address,
                             mesh_options options = {});

  mesh() = default;  // Its operations fail with invalid_argument.
  mesh(mesh&&) noexcept = default;
  mesh& operator=(mesh&&) noexcept = default;
  // Cancels its waiters, and closes its channels in the background.
  ~mesh() = default;

  // The listening address in a form that add_peer takes, with port 0 filled in.
  std::string address() const;
  // Connects nothing yet. Each spelling of an address gives the same id, which is also the `from`
  // of that peer's messages. A host name that is new to the mesh is looked up in this call, which
  // blocks; so where a reactor runs, use async_add_peer for an address that may have one.
  // Errors: invalid_argument; `closed` after close().
  result<peer_id> add_peer(std::string_view address);
  // The same as an operation, which copies the address, and looks a name up on another thread.
  // Errors: also resource_limit if no thread can be started. Cancelled, it adds no peer.
  op<peer_id> async_add_peer(std::string_view address);
  // As last added, or as an unknown peer gave it; empty if we cannot connect to that peer. Errors:
  // invalid_argument if the id is void; `closed` after close().
  result<std::string> address_of(peer_id peer) const;

  // Connects if need be, copies the bytes, and resumes once the last are queued. A send that fails
  // or is cancelled is never delivered. It waits for a peer that is busy, so give it a timeout if
  // it must end. Errors: message_too_large and invalid_argument, for this send alone; those of
  // connecting and of a channel, for all that wait for this peer.
  op<void> send(peer_id to, std::span<const std::byte> bytes);
  // The next message, or the loss of a peer; peers take turns. Cancelling loses nothing.
  // Errors: `closed` after close().
  op<envelope> recv();

  // Closes its channel after the earlier sends, and succeeds if the peer's side holds them all. Its
  // unread messages are discarded, and its id is void. On the mesh's own id it does nothing.
  // Errors: invalid_argument; timed_out after close_timeout; the cause of a loss. It ignores an
  // inherited stop; cancelled otherwise, it goes on in the background.
  op<void> remove_peer(peer_id peer);
  // Stops listening, and does that for every peer. It gives the first error.
  op<void> close();

  // The open channels. One that has begun to close no longer counts.
  std::size_t connection_count() const;

 private:
  friend detail::maker;
  explicit mesh(detail::state_handle state) : state_(std::move(state)) {}

  detail::state_handle state_;
};

}  // namespace cordma
