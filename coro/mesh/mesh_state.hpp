#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <string_view>

#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/core/close_driver.hpp>
#include <cordma/coro/core/owned_state.hpp>
#include <cordma/coro/mesh/peer_lookup.hpp>
#include <cordma/coro/mesh/peer_table.hpp>

namespace cordma::detail {

// The state behind a mesh: the listener, the receives and the limit on connections. Used on the
// strand, unless noted.
class mesh_state final : public owned_state, context_member {
 public:
  // From any thread.
  mesh_state(std::shared_ptr<context_state> context, listener listening,
             const mesh_options& options);
  const mesh_terms& terms() const { return terms_; }
  result<address> parse_peer(std::string_view written) const;
  result<peer_id> add_peer(std::string_view written);
  result<std::string> address_of(peer_id id) const;
  std::size_t connection_count() const { return connections_; }

  void begin();
  void start_add_peer(operation& started);
  // `places` are what a host name stands for, if that is known.
  result<peer_id> add_peer(const address& where, std::span<const endpoint> places);
  void start_send(operation& started);
  void start_receive(operation& started);
  void start_remove(operation& started);
  void start_close(operation& started);
  // Delivers what it can, keeps to max_connections, and ends once all peers have left.
  void advance();

  // For its peers.
  peer_table& peers() { return peers_; }
  // Whether messages have waited for a while with no recv(), so that inboxes should fill.
  bool is_unread() const { return is_unread_; }
  message_store& store() const { return *store_; }
  // A lease that the user keeps holds its connection's memory past a close that the user cannot
  // see. So once channels come and go, messages are copies.
  bool lends() const { return lends_; }
  void stop_lending() { lends_ = false; }
  op<connection> connect_to(std::string_view address) const;
  // Advances the peer, and then the mesh. It may destroy the peer.
  void serve_peer(mesh_peer& peer);
  // Puts the peer into the lists that match its present state.
  void update_lists(mesh_peer& peer);

 private:
  using pending_client = std::unique_ptr<mesh_handshake>;

  void close(const error& cause) override;
  void on_handle_released() override;
  void refuse(const error& cause);

  bool is_new_name(const address& where) const;
  mesh_peer* peer_for(operation& started, peer_id id);

  void accept_clients();
  bool advance_client(pending_client& client);

  bool deliver_one();
  bool retire_one();
  void on_unread_check();

  std::shared_ptr<context_state> context_;
  const mesh_terms terms_;
  std::shared_ptr<message_store> store_ = message_store::of_this_thread();

  listener listener_;
  bool is_listening_ = true;
  inner_operation<connection> accepting_{callback::to<&mesh_state::accept_clients>(this)};
  std::list<pending_client> pending_clients_;  // whose hellos have not come, the oldest first

  peer_table peers_{*this};
  list<peer_lookup, peer_lookup> lookups_;
  std::atomic<std::size_t> connections_ = 0;
  list<mesh_peer, is_unused> idle_;  // the longest idle first

  list<mesh_peer, has_unread> with_unread_;  // in the order of their turns
  operation_queue receives_;
  timer unread_check_{callback::to<&mesh_state::on_unread_check>(this)};
  bool was_read_ = false, is_unread_ = false;
  bool lends_ = true;

  // Each peer bounds its own closing.
  close_driver life_{get_scheduler(), {}, callback::nothing()};
};

}  // namespace cordma::detail
