// Non-blocking Unix SOCK_SEQPACKET sockets, which carry the handshake, its memfds and wake-ups.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail::shm {

struct packet {
  std::vector<std::byte> bytes;
  std::vector<file_descriptor> files;
};

// The access_denied for a peer that runs as that user.
error other_user(uid_t user);

// A `place` is the path of a file if it starts with a slash, and otherwise an abstract name.
class packet_socket {
 public:
  packet_socket() = default;
  explicit packet_socket(file_descriptor connected) : socket_(std::move(connected)) {}

  static result<packet_socket> connect(const std::string& place);

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int descriptor() const { return socket_.get(); }

  // Both return the peer's process id, which is 0 in another namespace, and fail with access_denied
  // for another user. A listener that root opened is trusted too: the kernel names the user who
  // called listen, who may since have become us. If not, that listener refuses us.
  result<pid_t> trusted_client() const { return trusted_peer(false); }
  result<pid_t> trusted_listener() const { return trusted_peer(true); }

  // Errors: `closed`; resource_limit, which may pass.
  result<> send(std::span<const std::byte> bytes, std::span<const int> files = {}) const;
  // Returns nothing if no packet waits. Errors: `closed`, protocol_error, resource_limit.
  result<std::optional<packet>> receive() const;

  // Wake-ups are packets of one zero byte, and take no allocation.
  void send_wake_up() const;
  // Takes one wake-up. Errors: `closed`; protocol_error for any other packet.
  result<> take_wake_up() const;

  bool has_hung_up() const;

 private:
  result<pid_t> trusted_peer(bool or_root) const;

  private_descriptor socket_;
};

class listening_socket : immovable {
 public:
  listening_socket() = default;
  ~listening_socket();

  // It replaces a socket file that a dead listener left, and removes its own at the end.
  result<> open(const std::string& place, int backlog);

  int descriptor() const { return socket_.get(); }
  packet_socket accept() const;  // empty if none can be had now
  // Sends the next client this packet and hangs up, even with no descriptor left. False if none
  // waits.
  bool turn_away(std::span<const std::byte> bytes);

 private:
  private_descriptor socket_;
  private_descriptor spare_;
  std::string path_;
  ino_t inode_ = 0;
};

}  // namespace cordma::detail::shm
