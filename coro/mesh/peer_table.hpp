#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include <cordma/coro/mesh/peer.hpp>
#include <cordma/lib/mesh/directory.hpp>

namespace cordma::detail {

// Owns a mesh's peers, and finds them by id, by address and by instance. Used on the strand.
class peer_table : immovable {
 public:
  explicit peer_table(mesh_state& owner) : owner_(owner) {}

  void add_self();
  mesh_peer& self() const { return *self_; }
  bool is_self(const mesh_peer& peer) const { return &peer == self_; }

  bool empty() const { return peers_.empty(); }
  void for_each(auto visit) const {
    for (const auto& [id, peer] : peers_) visit(*peer);
  }
  const mesh_directory& directory() const { return directory_; }
  mesh_peer& at(peer_id id) const { return *peers_.at(id); }
  mesh_peer* find(peer_id id) const;  // null if it is gone or leaving
  mesh_peer* find_leaving(peer_id id) const;
  // The peer that its sends go through: another, if it is known to be that one's second address.
  mesh_peer& resolve_alias(mesh_peer& named) const;

  // Finds or makes the peer for an address that the user gave.
  mesh_peer& add(const address& where, std::span<const endpoint> places);
  // Finds or makes the peer for an incoming connection. Returns null if it is unknown and there is
  // no room for it.
  mesh_peer* identify(std::uint64_t instance, std::optional<address> where);
  // Records which instance answered our hello. If another of our peers has that instance, returns
  // that peer, to be used instead.
  mesh_peer* recognise(mesh_peer& peer, std::uint64_t instance);
  // An unknown peer may be forgotten to make room for a new one, for as long as it is dormant.
  void record_dormant(mesh_peer& peer) {
    if (peer.is_unknown) forgettable_.push_back(peer);
  }

  // From now on its address, and a connection from it, mean a new peer.
  void unregister(mesh_peer& peer);
  // These destroy peers. The last two are for a mesh that is closing.
  void forget(peer_id id) { peers_.erase(id); }
  void forget_self();
  void clear();

 private:
  mesh_peer& make_peer();
  void mark_known(mesh_peer& peer);
  void set_instance(mesh_peer& peer, std::optional<std::uint64_t> instance);

  mesh_state& owner_;
  std::unordered_map<peer_id, std::unique_ptr<mesh_peer>> peers_;
  std::unordered_map<std::uint64_t, mesh_peer*> by_instance_;
  mesh_directory directory_;
  mesh_peer* self_ = nullptr;
  mesh_directory::number last_number_ = 0;
  std::size_t unknown_peers_ = 0;
  list<mesh_peer, is_unused> forgettable_;  // the longest dormant first
};

}  // namespace cordma::detail
