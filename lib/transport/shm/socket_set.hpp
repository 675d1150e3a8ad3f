#pragma once

#include <sys/epoll.h>

#include <cstdint>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::shm {

// Puts any number of sockets on the reactor as one descriptor.
class socket_set final : public watcher, immovable {
 public:
  result<> open(watcher& reactor);
  void close();

  result<subscription> watch(int fd, callback action) override { return add(fd, EPOLLIN, action); }
  timer_queue& timers() override { return on_reactor_->timers(); }
  // Calls `action` only when something new comes, so a socket that cannot be served does not spin.
  result<subscription> watch_arrivals(int fd, callback action) {
    return add(fd, EPOLLIN | EPOLLET, action);
  }

 private:
  struct member {
    int fd;
    callback action;
  };

  result<subscription> add(int fd, std::uint32_t events, callback action);
  void unwatch(std::uint64_t id) override;
  void dispatch();

  file_descriptor set_;
  subscription on_reactor_;
  slot_table<member> members_;
};

}  // namespace cordma::detail::shm
