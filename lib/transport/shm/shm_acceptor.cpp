#include <algorithm>
#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/shm/shm_acceptor.hpp>
#include <cordma/lib/transport/shm/shm_transport.hpp>

namespace cordma::detail::shm {

std::string_view shm_incoming::scheme() const { return shm_transport::name; }

void shm_incoming::reject(std::span<const std::byte> reason) {
  reason = reason.first(std::min(reason.size(), max_reject_data));
  if (const packet_socket leaving = std::move(socket)) {
    (void)leaving.send(
        encode({.kind = step::rejection, .private_data = {reason.begin(), reason.end()}}));
  }
}

result<> shm_acceptor::open(const endpoint& local, const std::string& place) {
  if (auto opened = socket_.open(place, backlog); !opened) return opened;
  auto watch =
      sockets_.watch_arrivals(socket_.descriptor(), callback::to<&shm_acceptor::on_clients>(this));
  if (!watch) return watch.error();
  watch_ = std::move(*watch);
  local_ = local;
  return {};
}

// Bounded by the kernel's backlog; a client that comes meanwhile brings another call.
void shm_acceptor::on_clients() {
  for (std::size_t taken = 0; taken <= backlog; ++taken) {
    packet_socket client = socket_.accept();
    if (!client) {
      const bool no_descriptor = errno == EMFILE || errno == ENFILE;
      if (!no_descriptor ||
          !socket_.turn_away(encode(
              {.kind = step::rejection, .private_data = rejection_reason(errc::resource_limit)})))
        return;
      continue;
    }
    if (!client.trusted_peer()) continue;
    if (pending_clients_.size() == backlog) pending_clients_.pop_back();  // the longest silent
    pending_client& added =
        pending_clients_.emplace_front(pending_client{this, {}, std::move(client)});
    added.self = pending_clients_.begin();
    auto watch = sockets_.watch(added.socket.descriptor(),
                                callback::to<&pending_client::on_readable>(&added));
    if (watch) {
      added.watch = std::move(*watch);
    } else {
      pending_clients_.pop_front();
    }
  }
}

void shm_acceptor::read_hello(std::list<pending_client>::iterator pending) {
  auto taken = pending->socket.peek();
  if (taken && !*taken) return;
  pending->watch.reset();
  auto client = std::make_unique<shm_incoming>();
  client->socket = std::move(pending->socket);
  pending_clients_.erase(pending);

  // The rejection carries our version, so a client of another one can name both.
  result<handshake_message> received = taken ? decode((*taken)->bytes) : taken.error();
  if (!received) return client->reject(rejection_reason(received.error()));
  if (received->kind != step::hello) return client->reject(rejection_reason(errc::protocol_error));
  client->hello = std::move(*received);
  // A client has no address of its own, but programs tell their clients apart by it.
  client->address = text(shm_transport::name, "://", local_.to_string(), "#", ++client_count_);
  offer(std::move(client));
}

}  // namespace cordma::detail::shm
