// Finds libfabric's own descriptors. It opens them without close-on-exec and shows only its epoll
// sets, so these functions read /proc. Without /proc they find nothing.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/exchange/dead_peer_detector.hpp>

namespace cordma::detail::ofi {

// On destruction, sets close-on-exec on the epoll sets and socket pairs opened during its life.
class closed_on_exec : immovable {
 public:
  closed_on_exec();
  ~closed_on_exec();

 private:
  std::vector<int> before_;
};

// The descriptors that an epoll set watches, also through nested sets, in ascending order. It fails
// if the process has no descriptor left.
result<std::vector<int>> watched_by(int epoll_set);

// Takes the socket pairs out of an epoll set.
void unwatch_socket_pairs(int epoll_set);

// A descriptor that the provider owns, and that this makes close-on-exec, non-blocking and kept
// from children. Destroy this before the provider closes it.
class adopted_descriptor {
 public:
  explicit adopted_descriptor(int fd);

  int get() const { return fd_; }
  // False once the provider has closed it.
  bool is_still_open() const;
  // The address is saved at adoption, because a connection that was reset has none.
  const std::string& peer() const { return peer_; }
  bool has_hung_up() const;
  void shut_down() const;
  // Sets the shortest receive timeout on a listener. Accepted sockets inherit it, so no read blocks
  // for long.
  void limit_blocking_reads() const;
  // Whether the peer's host has all that was written to it.
  bool has_delivered_all() const;
  // Grows the receive buffer to hold that many unread bytes, as far as tcp_rmem allows.
  void make_room_for(std::size_t bytes) const;

  std::optional<dead_peer_detector::sample> state() const;

 private:
  int fd_;
  ino_t inode_;
  std::string peer_;
  std::unique_ptr<kept_from_children> kept_;
};

// Adopts the TCP sockets that the set watches, except those in `known`, which must be sorted.
result<std::vector<adopted_descriptor>> adopt_new_sockets(int epoll_set,
                                                          const std::vector<int>& known);

// The TCP socket that the call adds to the set, if any.
result<std::optional<adopted_descriptor>> adopt_socket_after(int epoll_set,
                                                             const std::function<result<>()>& call);

}  // namespace cordma::detail::ofi
