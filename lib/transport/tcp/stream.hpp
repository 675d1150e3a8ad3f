#pragma once

#include <sys/uio.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/base/list.hpp>
#include <cordma/lib/memory/buffer_cache.hpp>
#include <cordma/lib/transport/tcp/tcp_socket.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::tcp {

class stream_set;
struct is_polled;
struct is_ticked;

// A connection's socket on the reactor. Its stream_set owns it, so that it can outlive its user and
// deliver the last bytes.
class stream : public list_hook<is_polled>, public list_hook<is_ticked>, immovable {
 public:
  // None of these may close the stream.
  class user {
   public:
    // Where the next bytes should go, if not into a buffer of the set's.
    virtual std::span<std::byte> place_for_bytes() { return {}; }
    virtual void on_bytes(std::span<const std::byte> bytes) = 0;
    virtual void on_room() {}
    virtual void on_delivery() {}  // The peer's kernel has all that was sent.
    virtual void on_end(const error& cause) = 0;

   protected:
    ~user() = default;
  };

  stream(stream_set& set, std::uint64_t id, tcp_socket socket, std::chrono::milliseconds keepalive,
         user& owner)
      : set_(set), id_(id), socket_(std::move(socket)), keepalive_(keepalive), user_(&owner) {}

  const tcp_socket& socket() const { return socket_; }
  bool has_room() const { return unsent_.empty() && send_errno_ == 0 && !has_ended_; }
  // It copies what the socket does not take at once, and has no room until that has left.
  void send(std::span<iovec> pieces);
  void send(std::span<const std::byte> bytes);
  // One of these is the user's last call. The first stays until the peer has hung up, for up to a
  // second: closing a socket with unread bytes resets it, and drops what it has not delivered.
  void close_gracefully();
  void close();

 private:
  friend stream_set;

  void on_event();
  void on_tick();
  bool receive();
  std::size_t transmit(std::span<iovec> pieces);
  void keep_unsent(std::span<iovec> pieces, std::size_t sent);
  void send_unsent();
  void await_event();
  void end(const error& cause);
  error cause_of_end(int number) const;

  stream_set& set_;
  std::uint64_t id_;
  tcp_socket socket_;
  watcher::subscription watch_;
  std::chrono::milliseconds keepalive_;
  user* user_;
  buffer_cache::buffer unsent_memory_;
  std::span<const std::byte> unsent_;
  int send_errno_ = 0;  // It is reported once all that came before has been read.
  std::size_t quiet_polls_ = 0;
  int linger_ticks_ = 0;
  bool has_heard_ = false;
  bool has_ended_ = false;
};

}  // namespace cordma::detail::tcp
