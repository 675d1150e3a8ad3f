#include <algorithm>

#include <cordma/lib/base/random.hpp>
#include <cordma/lib/transport/ofi/passive_endpoint.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr int most_events_at_once = 32;
constexpr std::size_t most_long_reasons = 256;

}  // namespace

result<> passive_endpoint::open(fi_info& route) {
  const closed_on_exec close_on_exec;
  auto fabric = open_fabric(route);
  if (!fabric) return fabric.error();
  fabric_ = std::move(*fabric);
  fid_pep* made = nullptr;
  result<> outcome = events_.open(*fabric_);
  if (outcome)
    outcome = check("fi_passive_ep", ::fi_passive_ep(fabric_.get(), &route, &made, nullptr));
  if (!outcome) return outcome;
  endpoint_.reset(made);

  auto listening = adopt_socket_after(descriptor(), [&] {
    const result<> bound = check("fi_pep_bind", ::fi_pep_bind(made, &events_.native(), 0));
    return bound ? check("fi_listen", ::fi_listen(made)) : bound;
  });
  if (!listening) return listening.error();
  socket_ = std::move(*listening);
  if (socket_) socket_->limit_blocking_reads();
  sockaddr_in6 bound{};
  std::size_t size = sizeof bound;
  outcome = check("fi_getname", ::fi_getname(&made->fid, &bound, &size));
  const auto room = outcome ? cm_data_size(made->fid) : outcome.error();
  if (!room) return room.error();
  local_ = socket_address(reinterpret_cast<const sockaddr&>(bound));
  connection_data_size_ = *room;
  return {};
}

passive_endpoint::event_batch passive_endpoint::take_events() {
  const library_call meanwhile;  // Reading events accepts sockets.
  const std::lock_guard hold(mutex_);
  event_batch found;
  for (int left = most_events_at_once; left != 0; --left) {
    auto next = events_.read();
    const bool sockets_changed = track_accepted_sockets();
    if (!next && !sockets_changed) break;
    found.any = true;
    if (!next || !next->request) continue;
    if (auto client = read_request(*next)) found.requests.push_back(std::move(*client));
  }
  found.has_more = !events_.arm();
  found.any |= track_accepted_sockets();  // Arming can accept sockets too.
  found.has_silent_clients = !pending_clients_.empty();
  return found;
}

// The tcp provider accepts a socket in one read of the event queue, and reads from it in a later
// one. Left alone, it would block on half a request, and keep any number of silent clients. Returns
// whether any socket came or went.
bool passive_endpoint::track_accepted_sockets() {
  if (!socket_) return false;
  const auto is_gone = [](const pending_client& each) { return !each.socket.is_still_open(); };
  const bool any_gone = std::erase_if(pending_clients_, is_gone) != 0;
  std::vector<int> known{socket_->get()};
  for (const pending_client& each : pending_clients_) known.push_back(each.socket.get());
  std::ranges::sort(known);
  auto added = adopt_new_sockets(descriptor(), known);
  if (!added) return any_gone;  // A later call finds them.
  for (adopted_descriptor& each : *added)
    pending_clients_.push_back({std::move(each), clock::now()});
  for (std::size_t oldest = 0; oldest + backlog < pending_clients_.size(); ++oldest) {
    pending_clients_[oldest].socket.shut_down();
  }
  return any_gone || !added->empty();
}

bool passive_endpoint::drop_silent_clients(std::chrono::milliseconds timeout) {
  const std::lock_guard hold(mutex_);
  // libfabric 2.6 forgets the socket of half a request, and never closes it.
  std::erase_if(pending_clients_, [](const pending_client& each) { return each.was_dropped; });
  for (pending_client& each : pending_clients_) {
    if (after(each.accepted_at, timeout) > clock::now()) break;
    each.socket.shut_down();
    each.was_dropped = true;
  }
  return !pending_clients_.empty();
}

std::optional<adopted_descriptor> passive_endpoint::take_socket_of(const fi_info& route) {
  const std::string peer = peer_of(route).to_string();
  const auto found = std::ranges::find_if(
      pending_clients_, [&](const pending_client& each) { return each.socket.peer() == peer; });
  if (found == pending_clients_.end()) return std::nullopt;
  adopted_descriptor taken = std::move(found->socket);
  pending_clients_.erase(found);
  return taken;
}

// A rejection carries our version, so a client of another one can name both.
std::optional<passive_endpoint::connect_request> passive_endpoint::read_request(
    event_queue::event& request) {
  connect_request client{std::move(request.request)};
  client.socket = take_socket_of(*client.route);
  const auto parsed = connect_data::read(request.data);
  if (parsed && parsed->kind == connect_data::type::hello) {
    client.private_data.assign(parsed->data.begin(), parsed->data.end());
    return client;
  }
  const auto kept = parsed ? std::ranges::find(long_reasons_, parsed->ticket, &long_reason::ticket)
                           : long_reasons_.end();
  if (kept != long_reasons_.end() && parsed->rest <= kept->bytes.size()) {
    refuse(client, std::span(kept->bytes).last(parsed->rest), kept->ticket);
  } else {
    refuse(client, {}, 0);
  }
  return std::nullopt;
}

void passive_endpoint::reject(connect_request& client, std::span<const std::byte> reason) {
  const std::lock_guard hold(mutex_);
  reason = reason.first(std::min(reason.size(), max_reject_data));
  std::uint32_t ticket = 0;
  if (connect_data::rejection_header + reason.size() > connection_data_size_) {
    ticket = static_cast<std::uint32_t>(random_word());
    if (long_reasons_.size() == most_long_reasons) long_reasons_.pop_front();
    long_reasons_.push_back({ticket, {reason.begin(), reason.end()}});
  }
  refuse(client, reason, ticket);
}

void passive_endpoint::refuse(connect_request& client, std::span<const std::byte> reason,
                              std::uint32_t ticket) {
  const std::size_t size =
      std::min(reason.size(), connection_data_size_ - connect_data::rejection_header);
  const auto rest = static_cast<std::uint8_t>(reason.size() - size);
  const auto bytes =
      connect_data{connect_data::type::rejection, reason.first(size), ticket, rest}.write();
  client.socket.reset();
  ::fi_reject(endpoint_.get(), client.route->handle, bytes.data(), bytes.size());
  client.route.reset();
}

// The provider closes the socket of a silent client only after it has read the end of file.
void passive_endpoint::shut_down() {
  if (socket_) socket_->shut_down();
  for (std::size_t left = backlog; left != 0; --left) {
    event_batch last = take_events();
    for (connect_request& each : last.requests) reject(each, {});
    if (!drop_silent_clients({}) && !last.any) return;
  }
}

}  // namespace cordma::detail::ofi
