#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

#include <cordma/coro/connection/context_state.hpp>
#include <cordma/coro/core/handle_release.hpp>
#include <cordma/coro/mesh/peer.hpp>
#include <cordma/lib/mesh/directory.hpp>

namespace cordma::detail {

// The table of peers, and what they share: the listener, the receives and the limits. Used on the
// strand, unless noted. Once closed it holds nothing of the strand's, so any thread may destroy it.
class mesh_state final : public std::enable_shared_from_this<mesh_state>, context_member, pinned {
 public:
  // From any thread.
  mesh_state(std::shared_ptr<context_state> context, listener door, const mesh_options& options);
  scheduler& home() const { return context_->home(); }
  const operation_target& target() const { return target_; }
  const mesh_terms& terms() const { return terms_; }
  result<peer_id> add_peer(std::string_view written);
  result<std::string> address_of(peer_id id) const;
  std::size_t connection_count() const { return connections_; }
  void release_handle() { release_.begin(home(), shared_from_this()); }

  void begin();
  void start_send(operation& started);
  void start_receive(operation& started);
  void start_remove(operation& started);
  void start_close(operation& started);

  // For its peers.
  mesh_peer& at(peer_id id) const { return *peers_.at(id); }
  mesh_peer* find(peer_id id) const;  // null if it is gone or leaving
  bool is_self(const mesh_peer& peer) const { return &peer == self_; }
  // Whether messages have waited for a while with no recv(), so that inboxes should fill.
  bool is_unread() const { return is_unread_; }
  message_store& store() const { return *store_; }
  // A lease that the user keeps holds its connection's memory past a close that the user cannot
  // see. So once channels come and go, messages are copies.
  bool lends() const { return lends_; }
  void stop_lending() { lends_ = false; }
  op<connection> dial(std::string_view address) const;
  // Advances it, and sees to what follows from that. It may destroy the peer.
  void attend_to(mesh_peer& peer);
  // Puts it into the lists that it now belongs in.
  void file(mesh_peer& peer);
  // Notes who answered its call. If that is another of our peers, gives the one to use instead.
  mesh_peer* recognise(mesh_peer& peer, std::uint64_t instance);

 private:
  using newcomer = std::unique_ptr<mesh_handshake>;

  void close(const error& cause) override;
  void on_handle_released();
  void refuse(const error& cause);

  mesh_peer& make_peer();
  mesh_peer& in_use_for(mesh_peer& named) const;
  mesh_peer* peer_for(operation& started, peer_id id);
  peer_id enter(const address& where, std::span<const endpoint> places);
  void adopt(mesh_peer& peer);
  void set_instance(mesh_peer& peer, std::optional<std::uint64_t> instance);
  void strike_off(mesh_peer& peer);
  void forget(mesh_peer& peer);

  void attend_to_door();
  bool follow(newcomer& caller);
  mesh_peer* identify(std::uint64_t instance, std::optional<address> where);

  void settle();
  bool deliver_one();
  bool retire_one();
  void on_unread_check();

  std::shared_ptr<context_state> context_;
  const mesh_terms terms_;
  std::optional<lifeline> handle_life_{std::in_place};
  const operation_target target_;
  std::shared_ptr<message_store> store_ = message_store::of_this_thread();

  listener door_;
  bool is_listening_ = true;
  inner_operation<connection> accepting_{callback::to<&mesh_state::attend_to_door>(this)};
  std::list<newcomer> newcomers_;  // whose hellos have not come, the oldest first

  std::unordered_map<peer_id, std::unique_ptr<mesh_peer>> peers_;
  std::unordered_map<std::uint64_t, mesh_peer*> by_instance_;
  mesh_directory directory_;
  mesh_peer* self_ = nullptr;
  mesh_directory::number last_number_ = 0;
  std::atomic<std::size_t> connections_ = 0;
  std::size_t unknown_peers_ = 0;
  list<mesh_peer, is_unused> idle_, forgettable_;  // the longest so first

  list<mesh_peer, has_unread> with_unread_;  // in the order of their turns
  operation_list receives_;
  timer unread_check_{callback::to<&mesh_state::on_unread_check>(this)};
  bool was_read_ = false, is_unread_ = false;
  bool lends_ = true;

  error refusal_;  // set once it is closing
  error loss_;     // the first while it closed
  operation_list closers_;
  handle_release release_{callback::to<&mesh_state::on_handle_released>(this)};
};

}  // namespace cordma::detail
