#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/coro/mesh/peer_table.hpp>

namespace cordma::detail {
namespace {

mesh_directory::number number_of(peer_id id) { return static_cast<mesh_directory::number>(id); }

}  // namespace

void peer_table::add_self() {
  self_ = &add(*parse_address(owner_.terms().address), {});
  set_instance(*self_, owner_.terms().instance);
}

mesh_peer& peer_table::add(const address& where, std::span<const endpoint> places) {
  const auto known = directory_.find(where, places);
  mesh_peer& peer = known ? at(peer_id{*known}) : make_peer();
  directory_.add(number_of(peer.id), where, places);
  peer.address = to_string(where);
  mark_known(peer);
  return peer;
}

// A number is reused only after all others, so that the id of a removed peer stays invalid.
mesh_peer& peer_table::make_peer() {
  do {
    ++last_number_;
  } while (last_number_ == 0 || peers_.contains(peer_id{last_number_}));
  const peer_id id{last_number_};
  return *(peers_[id] = std::make_unique<mesh_peer>(owner_, id));
}

mesh_peer* peer_table::find(peer_id id) const {
  const auto found = peers_.find(id);
  return found != peers_.end() && !found->second->is_leaving() ? found->second.get() : nullptr;
}

mesh_peer* peer_table::find_leaving(peer_id id) const {
  const auto found = peers_.find(id);
  return found != peers_.end() && found->second->is_leaving() ? found->second.get() : nullptr;
}

mesh_peer& peer_table::resolve_alias(mesh_peer& named) const {
  mesh_peer* peer = &named;
  while (mesh_peer* same = peer->same_as != peer_id{} ? find(peer->same_as) : nullptr) peer = same;
  return *peer;
}

void peer_table::mark_known(mesh_peer& peer) {
  if (!std::exchange(peer.is_unknown, false)) return;
  --unknown_peers_;
  owner_.update_lists(peer);
}

void peer_table::set_instance(mesh_peer& peer, std::optional<std::uint64_t> instance) {
  if (peer.instance) by_instance_.erase(*peer.instance);
  peer.instance = instance;
  if (instance) by_instance_[*instance] = &peer;
}

mesh_peer* peer_table::recognise(mesh_peer& peer, std::uint64_t instance) {
  const auto known = by_instance_.find(instance);
  if (known == by_instance_.end() || known->second == &peer) {
    set_instance(peer, instance);
    return nullptr;
  }
  mesh_peer& same = *known->second;
  set_instance(peer, std::nullopt);
  if (!peer.is_unknown) mark_known(same);
  return &same;
}

void peer_table::unregister(mesh_peer& peer) {
  directory_.remove(number_of(peer.id));
  set_instance(peer, std::nullopt);
  mark_known(peer);
}

mesh_peer* peer_table::identify(std::uint64_t instance, std::optional<address> where) {
  if (const auto seen = by_instance_.find(instance); seen != by_instance_.end())
    return seen->second;
  const auto known = where ? directory_.find(*where) : std::nullopt;
  mesh_peer* peer = known ? &at(peer_id{*known}) : nullptr;
  if (peer != nullptr && is_self(resolve_alias(*peer))) {
    peer = nullptr;  // That address reaches us, and not the peer that claims it.
    where.reset();
  } else if (peer != nullptr) {
    resolve_alias(*peer).end_aliases();  // A new mesh has one of their addresses.
  }
  if (peer == nullptr) {
    if (unknown_peers_ >= owner_.terms().options.max_unknown_peers) {
      if (forgettable_.empty()) return nullptr;
      mesh_peer& oldest = forgettable_.front();
      unregister(oldest);
      forget(oldest.id);
    }
    peer = &make_peer();
    peer->is_unknown = true;
    ++unknown_peers_;
  }
  if (where && peer->is_unknown) peer->address = to_string(*where);
  if (where) directory_.add(number_of(peer->id), *where);
  set_instance(*peer, instance);
  return peer;
}

void peer_table::forget_self() {
  by_instance_.clear();
  forget(std::exchange(self_, nullptr)->id);
}

void peer_table::clear() {
  by_instance_.clear();
  peers_.clear();
  self_ = nullptr;
}

}  // namespace cordma::detail
