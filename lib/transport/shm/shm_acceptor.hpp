#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include <cordma/lib/transport/shm/handshake_message.hpp>
#include <cordma/lib/transport/shm/socket.hpp>
#include <cordma/lib/transport/shm/socket_set.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::shm {

struct shm_incoming final : incoming {
  ~shm_incoming() override { reject({}); }

  std::string_view scheme() const override;
  std::span<const std::byte> private_data() const override { return hello.private_data; }
  void reject(std::span<const std::byte> reason) override;
  bool has_left() const override { return socket.has_hung_up(); }

  packet_socket socket;
  handshake_message hello{};  // still queued on the socket
  std::string address;
};

class shm_acceptor final : public acceptor {
 public:
  explicit shm_acceptor(socket_set& sockets) : sockets_(sockets) {}

  result<> open(const endpoint& local, const std::string& place);

 private:
  // A client that has connected, but not yet said hello.
  struct pending_client {
    void on_readable() { owner->read_hello(self); }

    shm_acceptor* owner;
    std::list<pending_client>::iterator self;
    packet_socket socket;
    watcher::subscription watch;
  };

  void on_clients();
  void read_hello(std::list<pending_client>::iterator pending);

  socket_set& sockets_;
  listening_socket socket_;
  watcher::subscription watch_;
  std::list<pending_client> pending_clients_;
  std::uint64_t client_count_ = 0;
};

}  // namespace cordma::detail::shm
