#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/mesh/handshake.hpp>
#include <cordma/coro/mesh/inbox.hpp>
#include <cordma/lib/mesh/pairing.hpp>

namespace cordma::detail {

class mesh_state;

// The arguments of a send.
struct mesh_send {
  std::span<const std::byte> bytes;
  peer_id to;
};

// Tags for the lists of its mesh that a peer can be in.
struct has_unread;
struct is_unused;

// One peer of a mesh, with its channels, waiting sends and inbox. It does the I/O that its
// mesh_pairing decides on. Used on the strand.
class mesh_peer final : public list_hook<has_unread>, public list_hook<is_unused>, immovable {
 public:
  mesh_peer(mesh_state& owner, peer_id given);

  // Does all that can be done now. It delivers nothing, and destroys no peer.
  void advance();

  void add_send(operation& started);
  static void cancel_send(operation& pending);
  // Takes the handshake over and returns true, if the peer's connection is to be accepted.
  bool try_accept(std::unique_ptr<mesh_handshake>& client);

  // Sends to `other` wait here from now on, as both have reached the mesh of that instance.
  void take_alias(mesh_peer& other, std::uint64_t shared);
  // Call it when the aliases may no longer reach the same mesh. Each takes back its sends, and
  // connects again to find out.
  void end_aliases();

  bool has_unread_messages() const { return !inbox_.empty(); }
  result<message> take_message();
  // Queues an error for recv(). The mesh also uses it for its own faults.
  void report(const error& cause);

  bool is_connected() const { return pairing_.is_open(); }
  // Whether its channel could be closed, and the peer's end be seen, with no help from the user.
  bool is_idle() const;
  // Whether the peer could be forgotten without losing anything.
  bool is_dormant() const { return is_at_rest() && inbox_.empty(); }
  void retire();
  // Asks the mesh to serve this peer soon, but not within this call.
  void notify();

  void leave();
  bool is_leaving() const { return pairing_.is_leaving(); }
  bool has_left() const { return is_leaving() && is_at_rest(); }
  operation_queue& removers() { return removers_; }
  // Why something that was sent may not have arrived, unless the user has been told.
  const error& loss() const { return loss_; }
  // Its waiters get the cause, and its channels close in the background.
  void drop_all(const error& cause);

  // The mesh and its peer_table maintain these.
  const peer_id id;
  std::string address;                    // empty if we cannot connect to it
  std::optional<std::uint64_t> instance;  // as last heard
  peer_id same_as{};                      // set while it is an alias of that peer
  bool is_unknown = false;                // It connected to us, and was never added.
  bool is_counted = false;                // in the mesh's connection count

 private:
  struct peer_channel {
    peer_channel(channel opened, callback on_ready)
        : handle(std::move(opened)), outgoing(on_ready), incoming(on_ready) {}

    channel handle;
    inner_operation<void> outgoing;
    inner_operation<message> incoming;
    error failure;  // reported after its last message
    bool has_failed_a_send = false;
    bool may_overfill = false;  // Once broken, it may be drained into a full inbox.
    bool is_fresh = true;       // It has had no chance to send yet.
  };

  void on_ready();
  bool is_at_rest() const;

  // Each returns true if it made progress.
  bool advance_attempt();
  bool advance_step(std::size_t index);
  bool take_in();

  void queue_send(operation& send);
  void connect();
  void check_instance(std::uint64_t present);
  bool is_for_alias(const operation& send) const;
  void on_answer(const mesh_hello& answer);
  void on_attempt_over(result<channel> outcome);
  bool pause_after(mesh_redial::setback cause);
  void on_pause_over();
  void drop_attempt();
  void finish_step(std::size_t index);
  void finish_send(std::size_t index, const error& cause);
  void on_closed(peer_channel& ended, const error& cause);
  bool is_behind_unread() const;
  void watch_unread();
  void on_unread_check();
  void send_to_self();
  void fail_sends(const error& cause);
  std::optional<std::size_t> sending_channel() const;
  error with_address(const error& cause) const;
  void on_time_limit();

  mesh_state& owner_;
  mesh_pairing pairing_;
  operation_queue sends_;  // Only the first is ever under way.
  operation_queue removers_;
  std::vector<peer_id> aliases_;
  std::optional<std::uint64_t> shared_instance_;  // the mesh that aliases' sends are for
  mesh_inbox inbox_;
  std::unique_ptr<mesh_handshake> handshake_;
  std::array<std::unique_ptr<peer_channel>, mesh_pairing::most_channels> channels_;
  mesh_redial redial_;
  timer pause_{callback::to<&mesh_peer::on_pause_over>(this)};
  timer time_limit_{callback::to<&mesh_peer::on_time_limit>(this)};  // for leaving
  timer unread_check_{callback::to<&mesh_peer::on_unread_check>(this)};
  int unread_checks_ = 0;  // in a row, with sends behind unread messages and none of those taken
  deferred_call next_advance_{callback::to<&mesh_peer::on_ready>(this)};
  error loss_;
};

}  // namespace cordma::detail
