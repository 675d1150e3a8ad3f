// The listener of the shared-memory transport, on a Unix socket, and its connection requests.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <memory>
#include <string>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/shm/handshake_message.hpp>
#include <cordma/lib/transport/shm/shm_transport.hpp>
#include <cordma/lib/transport/shm/socket.hpp>
#include <cordma/lib/transport/socket_set.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::shm {

struct shm_incoming final : incoming {
  ~shm_incoming() override { reject({}); }

  std::string_view scheme() const override { return shm_transport::name; }
  std::span<const std::byte> private_data() const override { return hello.private_data; }
  void reject(std::span<const std::byte> reason) override {
    reason = reason.first(std::min(reason.size(), max_reject_data));
    if (const packet_socket leaving = std::move(socket)) {
      (void)leaving.send(
          encode({.kind = step::rejection, .private_data = {reason.begin(), reason.end()}}));
    }
  }

  bool has_left() const override { return socket.has_hung_up(); }

  packet_socket socket;
  handshake_message hello{};
};

class shm_acceptor final : public acceptor {
 public:
  explicit shm_acceptor(socket_set& sockets) : sockets_(sockets) {}

  result<> open(const endpoint& local, const std::string& place) {
    if (auto opened = socket_.open(place, backlog); !opened) return opened;
    auto watch = sockets_.watch_arrivals(socket_.descriptor(),
                                         callback::to<&shm_acceptor::on_clients>(this));
    if (!watch) return watch.error();
    watch_ = std::move(*watch);
    local_ = local;
    return {};
  }

 private:
  // A client that has connected, but not yet said hello.
  struct pending_client {
    void on_readable() { owner->read_hello(self); }

    shm_acceptor* owner;
    std::list<pending_client>::iterator self;
    packet_socket socket;
    watcher::subscription watch;
  };

  // The loop is bounded by the kernel's backlog. A client that comes meanwhile causes another call.
  void on_clients() {
    for (std::size_t taken = 0; taken <= backlog; ++taken) {
      packet_socket client = socket_.accept();
      if (!client) {
        const bool no_descriptor = errno == EMFILE || errno == ENFILE;
        if (!no_descriptor ||
            !socket_.turn_away(encode(
                {.kind = step::rejection, .private_data = rejection_reason(errc::resource_limit)})))
          return;
        report_refusal(shm_incoming(), from_errno("accept", EMFILE));
        continue;
      }
      if (const auto trusted = client.trusted_client(); !trusted) {
        report_refusal(shm_incoming(), trusted.error());
        (void)client.send(encode({.kind = step::wrong_user, .user = ::geteuid()}));
        continue;
      }
      if (pending_clients_.size() == backlog) pending_clients_.pop_back();  // the oldest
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

  void read_hello(std::list<pending_client>::iterator pending) {
    auto taken = pending->socket.receive();
    if (taken && !*taken) return;
    pending->watch.reset();
    auto client = std::make_unique<shm_incoming>();
    client->socket = std::move(pending->socket);
    pending_clients_.erase(pending);

    // The rejection carries our version, so a client of another one can name both.
    result<handshake_message> received = taken ? decode((*taken)->bytes) : taken.error();
    if (!received) return refuse(*client, received.error());
    if (received->kind != step::hello) return refuse(*client, errc::protocol_error);
    client->hello = std::move(*received);
    // A client has no address of its own, but programs tell their clients apart by it.
    client->local_address = text(shm_transport::name, "://", local_.to_string());
    client->peer_address = text(client->local_address, "#", ++client_count_);
    offer(std::move(client));
  }

  socket_set& sockets_;
  listening_socket socket_;
  watcher::subscription watch_;
  std::list<pending_client> pending_clients_;
  std::uint64_t client_count_ = 0;
};

}  // namespace cordma::detail::shm
