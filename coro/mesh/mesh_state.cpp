#include <cordma/coro/connection/dialer.hpp>
#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// While the user receives, a message stays in its channel until the one before it is taken, where
// it needs no copy. After this long without, inboxes fill, so that channels can reach their ends.
constexpr std::chrono::milliseconds unread_time{2};
constexpr std::size_t most_newcomers = 128;

mesh_directory::number number_of(peer_id id) { return static_cast<mesh_directory::number>(id); }

error no_such_peer(peer_id id) {
  return {errc::invalid_argument,
          text("this mesh has no peer ", number_of(id),
               "; it was removed or forgotten, or never came from add_peer or recv")};
}

void finish_all(operation_list& waiters, const error& loss) {
  if (is_set(loss)) return fail_all(waiters, loss);
  while (!waiters.empty()) waiters.front().succeed();
}

}  // namespace

mesh_state::mesh_state(std::shared_ptr<context_state> context, listener door,
                       const mesh_options& options)
    : context_(std::move(context)),
      terms_(door.address(), options),
      target_{&context_->home(), this, handle_life_->watch()},
      door_(std::move(door)) {}

void mesh_state::begin() {
  if (is_set(context_->refusal())) return close(context_->refusal());
  context_->add(*this);
  self_ = &at(enter(*parse_address(terms_.address), {}));
  set_instance(*self_, terms_.instance);
  attend_to_door();
}

op<connection> mesh_state::dial(std::string_view address) const {
  return detail::dial(context_, address, terms_.options.connection);
}

// The table.

// A name that cannot be looked up yet is a peer all the same, whose sends say so.
result<peer_id> mesh_state::add_peer(std::string_view written) {
  const auto where = parse_address(written);
  if (!where) return where.error();
  if (where->name.empty() && where->port == 0) {
    return error(errc::invalid_argument, "no peer has port 0; give the address() of its mesh");
  }
  if (const auto ways = context_->transports_for(where->scheme); !ways) return ways.error();
  bool is_new_name = false;
  if (!without_look_up(*where)) home().call([&] { is_new_name = !directory_.find(*where); });
  std::vector<endpoint> places;
  if (is_new_name) {
    if (auto found = look_up(*where)) places = std::move(*found);
  }
  if (home().is_inherited()) return made_before_fork();
  result<peer_id> added;
  home().call(
      [&] { added = is_set(refusal_) ? result<peer_id>(refusal_) : enter(*where, places); });
  return added;
}

result<std::string> mesh_state::address_of(peer_id id) const {
  if (home().is_inherited()) return made_before_fork();
  result<std::string> found;
  home().call([&] {
    if (is_set(refusal_)) {
      found = refusal_;
    } else if (const mesh_peer* peer = find(id)) {
      found = peer->address;
    } else {
      found = no_such_peer(id);
    }
  });
  return found;
}

peer_id mesh_state::enter(const address& where, std::span<const endpoint> places) {
  const auto known = directory_.find(where, places);
  mesh_peer& peer = known ? at(peer_id{*known}) : make_peer();
  directory_.add(number_of(peer.id), where, places);
  peer.address = to_string(where);
  adopt(peer);
  return peer.id;
}

// A number comes again only after all others, so that a void id stays void.
mesh_peer& mesh_state::make_peer() {
  do {
    ++last_number_;
  } while (last_number_ == 0 || peers_.contains(peer_id{last_number_}));
  const peer_id id{last_number_};
  return *(peers_[id] = std::make_unique<mesh_peer>(*this, id));
}

mesh_peer* mesh_state::find(peer_id id) const {
  const auto found = peers_.find(id);
  return found != peers_.end() && !found->second->is_leaving() ? found->second.get() : nullptr;
}

mesh_peer& mesh_state::in_use_for(mesh_peer& named) const {
  mesh_peer* peer = &named;
  while (mesh_peer* same = peer->same_as != peer_id{} ? find(peer->same_as) : nullptr) peer = same;
  return *peer;
}

void mesh_state::adopt(mesh_peer& peer) {
  if (!std::exchange(peer.is_unknown, false)) return;
  --unknown_peers_;
  file(peer);
}

void mesh_state::set_instance(mesh_peer& peer, std::optional<std::uint64_t> instance) {
  if (peer.instance) by_instance_.erase(*peer.instance);
  peer.instance = instance;
  if (instance) by_instance_[*instance] = &peer;
}

mesh_peer* mesh_state::recognise(mesh_peer& peer, std::uint64_t instance) {
  const auto known = by_instance_.find(instance);
  if (known == by_instance_.end() || known->second == &peer) {
    set_instance(peer, instance);
    return nullptr;
  }
  mesh_peer& same = *known->second;
  set_instance(peer, std::nullopt);
  if (!peer.is_unknown) adopt(same);
  return &same;
}

// From now on its address, and a call from it, mean a new peer.
void mesh_state::strike_off(mesh_peer& peer) {
  directory_.remove(number_of(peer.id));
  set_instance(peer, std::nullopt);
  adopt(peer);
}

void mesh_state::forget(mesh_peer& peer) {
  const peer_id id = peer.id;
  peers_.erase(id);
}

void mesh_state::file(mesh_peer& peer) {
  if (const bool counts = peer.is_connected(); counts != std::exchange(peer.is_counted, counts)) {
    counts ? ++connections_ : --connections_;
    if (connections_ > terms_.options.max_connections) stop_lending();
  }
  peer.list_hook<is_unused>::unlink();
  if (peer.is_idle()) {
    idle_.push_back(peer);
  } else if (peer.is_unknown && peer.is_dormant()) {
    forgettable_.push_back(peer);
  }
  if (!peer.has_unread_messages()) {
    peer.list_hook<has_unread>::unlink();
  } else if (!peer.list_hook<has_unread>::is_linked()) {
    with_unread_.push_back(peer);
  }
}

// Callers.

void mesh_state::attend_to_door() {
  while (accepting_.is_done() || !accepting_.is_started()) {
    if (accepting_.is_done()) {
      result<connection> accepted = accepting_.finish();
      if (!accepted) {
        self_->report(concerning("the mesh no longer listens", accepted.error()));
        file(*self_);
        is_listening_ = false;
      } else {
        if (newcomers_.size() == most_newcomers) {
          newcomers_.front()->stop_listening();
          follow(newcomers_.front());
          newcomers_.pop_front();
        }
        newcomers_.push_back(std::make_unique<mesh_handshake>(
            terms_, std::move(*accepted), callback::to<&mesh_state::attend_to_door>(this)));
      }
    }
    if (!is_listening_) break;
    accepting_.start(door_.accept());
  }
  for (auto next = newcomers_.begin(); next != newcomers_.end();) {
    next = follow(*next) ? newcomers_.erase(next) : std::next(next);
  }
  settle();
}

// True once it is dealt with.
bool mesh_state::follow(newcomer& caller) {
  caller->advance();
  const mesh_greeting* const hello = caller->heard();
  if (hello == nullptr) return caller->is_over();
  auto where = directory_.locate_caller(hello->address, caller->peer_address());
  if (!where) return true;
  mesh_peer* const peer = identify(hello->instance, std::move(*where));
  if (peer != nullptr && !is_self(*peer) && peer->welcome(caller)) {
    peer->advance();
    return true;
  }
  caller->answer(peer != nullptr ? mesh_greeting::word::later : mesh_greeting::word::no_room);
  caller->advance();
  return caller->is_over();
}

// Null if it is unknown, and there is no room for it.
mesh_peer* mesh_state::identify(std::uint64_t instance, std::optional<address> where) {
  if (const auto met = by_instance_.find(instance); met != by_instance_.end()) return met->second;
  const auto known = where ? directory_.find(*where) : std::nullopt;
  mesh_peer* peer = known ? &at(peer_id{*known}) : nullptr;
  if (peer != nullptr && is_self(in_use_for(*peer))) {
    peer = nullptr;  // Whoever else has our address cannot be called by it.
    where.reset();
  } else if (peer != nullptr) {
    in_use_for(*peer).end_aliases();  // A new mesh has one of their addresses.
  }
  if (peer == nullptr) {
    if (unknown_peers_ >= terms_.options.max_unknown_peers) {
      if (forgettable_.empty()) return nullptr;
      mesh_peer& oldest = forgettable_.front();
      strike_off(oldest);
      forget(oldest);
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

// Sending and receiving.

// Null if that has failed the operation.
mesh_peer* mesh_state::peer_for(operation& started, peer_id id) {
  if (is_set(refusal_)) return started.fail(refusal_), nullptr;
  mesh_peer* const peer = find(id);
  if (peer == nullptr) started.fail(no_such_peer(id));
  return peer;
}

void mesh_state::start_send(operation& started) {
  const auto& given = started.arguments<mesh_send>();
  mesh_peer* const peer = peer_for(started, given.to);
  if (peer == nullptr) return;
  if (const std::size_t most = terms_.options.channel.max_message_size; given.bytes.size() > most) {
    return started.fail({errc::message_too_large,
                         text("it has ", given.bytes.size(), " bytes, but max_message_size is ",
                              most, "; raise that in the channel_options of both sides")});
  }
  in_use_for(*peer).add_send(started);
  settle();
}

void mesh_state::start_receive(operation& started) {
  if (is_set(refusal_)) return started.fail(refusal_);
  receives_.push_back(started);
  settle();
}

void mesh_state::attend_to(mesh_peer& peer) {
  peer.advance();
  if (peer.has_left()) {
    if (is_set(refusal_) && !is_set(loss_)) loss_ = peer.loss();
    finish_all(peer.removers(), peer.loss());
    forget(peer);
  }
  settle();
}

void mesh_state::settle() {
  while (deliver_one() || retire_one()) {
  }
  if (!is_empty(with_unread_) && !is_unread_ && !unread_check_.is_linked()) {
    was_read_ = false;
    home().set(unread_check_, clock::now() + unread_time);
  }
  if (!is_empty(closers_) && peers_.empty()) finish_all(closers_, loss_);
}

bool mesh_state::deliver_one() {
  if (is_empty(receives_) || is_empty(with_unread_)) return false;
  mesh_peer& next = take_front(with_unread_);
  receives_.front().succeed(envelope{next.id, next.take_message()});
  was_read_ = true;
  is_unread_ = false;
  next.advance();
  return true;
}

bool mesh_state::retire_one() {
  if (connections_ <= terms_.options.max_connections || is_empty(idle_)) return false;
  idle_.front().retire();
  return true;
}

void mesh_state::on_unread_check() {
  is_unread_ = !was_read_ && !is_empty(with_unread_);
  if (!is_unread_) return settle();
  for (mesh_peer& each : with_unread_) each.look_again();
}

// Ending.

void mesh_state::start_remove(operation& started) {
  const peer_id id = started.arguments<peer_id>();
  if (const auto found = peers_.find(id); found != peers_.end() && found->second->is_leaving()) {
    return found->second->removers().push_back(started);
  }
  mesh_peer* const named = peer_for(started, id);
  if (named == nullptr) return;
  mesh_peer& peer = in_use_for(*named);
  if (is_self(peer)) return started.succeed();
  for (mesh_peer* each : {named, &peer}) {
    strike_off(*each);
    each->leave();
  }
  peer.end_aliases();
  peer.removers().push_back(started);
}

void mesh_state::refuse(const error& cause) {
  if (!is_set(refusal_)) refusal_ = cause;
  if (accepting_.is_started()) (void)accepting_.finish();
  door_ = {};
  newcomers_.clear();
  unread_check_.cancel();
  fail_all(receives_, cause);
}

void mesh_state::start_close(operation& started) {
  if (!is_set(refusal_)) {
    refuse({errc::closed, "the mesh was closed"});
    self_->drop_all(refusal_);
    by_instance_.clear();
    forget(*std::exchange(self_, nullptr));
    for (const auto& [id, peer] : peers_) peer->leave();
  }
  closers_.push_back(started);
  settle();
}

void mesh_state::close(const error& cause) {
  context_member::unlink();
  refuse(cause);
  if (!peers_.empty() && !is_set(loss_)) loss_ = cause;
  for (const auto& [id, peer] : peers_) {
    peer->drop_all(cause);
    fail_all(peer->removers(), cause);
  }
  by_instance_.clear();
  peers_.clear();
  self_ = nullptr;
  connections_ = 0;
  fail_all(closers_, cause);
}

void mesh_state::on_handle_released() {
  handle_life_.reset();
  close({errc::cancelled, "the mesh was destroyed"});
}

}  // namespace cordma::detail
