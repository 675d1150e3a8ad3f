// libfabric opens its descriptors inheritable, and shows none but its epoll sets. These find them
// through /proc, and without that find nothing.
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

// When it ends, the epoll sets and the socket pairs that were opened meanwhile are close-on-exec.
class closed_on_exec : immovable {
 public:
  closed_on_exec();
  ~closed_on_exec();

 private:
  std::vector<int> before_;
};

// What an epoll set watches, also through sets within it, in ascending order. It fails for
// lack of a descriptor.
result<std::vector<int>> watched_by(int epoll_set);

// Takes the socket pairs out of an epoll set.
void unwatch_socket_pairs(int epoll_set);

// One of a provider's descriptors, which is now close-on-exec, never blocks, and is kept from
// children. Drop this before the provider closes it.
class adopted_descriptor {
 public:
  explicit adopted_descriptor(int fd);

  int get() const { return fd_; }
  // False once the provider has closed it.
  bool is_still_open() const;
  // As it was at first, since a reset connection has none.
  const std::string& peer() const { return peer_; }
  bool has_hung_up() const;
  void shut_down() const;
  // For a listener: what it accepts inherits the shortest timeout, and so blocks no read for long.
  void limit_blocking_reads() const;
  // Whether the peer's host has all that was written to it.
  bool has_delivered_all() const;
  // Has the kernel take in so many bytes while nobody reads, as far as tcp_rmem allows.
  void make_room_for(std::size_t bytes) const;

  std::optional<dead_peer_detector::sample> state() const;

 private:
  int fd_;
  ino_t inode_;
  std::string peer_;
  std::unique_ptr<kept_from_children> kept_;
};

// The TCP sockets that the set watches, but for those that are `known`, in ascending order.
result<std::vector<adopted_descriptor>> adopt_new_sockets(int epoll_set,
                                                          const std::vector<int>& known);

// The TCP socket that the call adds to the set, if any.
result<std::optional<adopted_descriptor>> adopt_socket_after(int epoll_set,
                                                             const std::function<result<>()>& call);

}  // namespace cordma::detail::ofi
