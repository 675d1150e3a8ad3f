#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/tcp/dead_peer.hpp>

namespace cordma::detail::tcp {

// A TCP socket. No call blocks or raises a signal, and a forked child does not keep it open.
class tcp_socket {
 public:
  tcp_socket() = default;

  // It only begins to connect. A failure after that comes from `send` or `receive`.
  static result<tcp_socket> connect(const socket_address& peer,
                                    const std::optional<socket_address>& source);
  // The kernel holds back a client that says nothing for about `patience`.
  static result<tcp_socket> listen(const socket_address& local, int queue_length,
                                   std::chrono::milliseconds patience);
  // Empty, with errno set, on failure.
  tcp_socket accept() const;

  explicit operator bool() const { return static_cast<bool>(file_); }
  int descriptor() const { return file_.get(); }
  socket_address local_address() const;
  socket_address peer_address() const;

  // These give a count, or -1 with errno set.
  ssize_t send(std::span<iovec> pieces) const;
  ssize_t send(std::span<const std::byte> bytes) const;
  ssize_t receive(std::span<std::byte> into) const;
  ssize_t receive(std::span<std::byte> first, std::span<std::byte> second) const;
  void end_output() const;

  void keep_alive(std::chrono::milliseconds keepalive) const;
  // Grows the receive buffer to hold that many unread bytes, as far as tcp_rmem allows.
  void make_room_for(std::size_t bytes) const;
  bool has_hung_up() const;
  // Whether the peer's host has all that was sent.
  bool has_delivered_all() const;
  socket_state state() const;

 private:
  static tcp_socket opened_by(auto open);
  static result<tcp_socket> open(int family);
  void set_option(int level, int name, int value) const;

  private_descriptor file_;
};

}  // namespace cordma::detail::tcp
