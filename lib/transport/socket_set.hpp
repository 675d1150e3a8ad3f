#pragma once

#include <sys/epoll.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// An epoll set, through which the reactor watches any number of sockets as one descriptor.
class socket_set final : public watcher, immovable {
 public:
  result<> open(watcher& reactor) {
    if (set_) return {};
    file_descriptor made(::epoll_create1(EPOLL_CLOEXEC));
    if (!made) return from_errno("epoll_create1", errno);
    auto watching = reactor.watch(made.get(), callback::to<&socket_set::dispatch>(this));
    if (!watching) return watching.error();
    set_ = std::move(made);
    on_reactor_ = std::move(*watching);
    return {};
  }

  void close() {
    on_reactor_.reset();
    set_ = {};
  }

  result<subscription> watch(int fd, callback action) override { return add(fd, EPOLLIN, action); }
  timer_queue& timers() override { return on_reactor_->timers(); }
  // Edge-triggered, so that a socket that cannot be served does not make the reactor spin.
  result<subscription> watch_arrivals(int fd, callback action) {
    return add(fd, EPOLLIN | EPOLLET, action);
  }
  // Calls `action` once, and then only after `watch_again`.
  result<subscription> watch_once(int fd, callback action) {
    return add(fd, EPOLLIN | EPOLLONESHOT, action);
  }
  void watch_again(const subscription& watched, bool also_for_room) {
    const std::uint64_t id = watched.get_deleter().id;
    epoll_event wanted{.events = EPOLLIN | EPOLLONESHOT | (also_for_room ? EPOLLOUT : 0U),
                       .data = {.u64 = id}};
    ::epoll_ctl(set_.get(), EPOLL_CTL_MOD, members_.find(id)->fd, &wanted);
  }

 private:
  struct member {
    int fd;
    callback action;
  };

  result<subscription> add(int fd, std::uint32_t events, callback action) {
    const std::uint64_t id = members_.insert({fd, action});
    epoll_event wanted{.events = events, .data = {.u64 = id}};
    if (::epoll_ctl(set_.get(), EPOLL_CTL_ADD, fd, &wanted) != 0) {
      const int number = errno;
      members_.erase(id);
      return from_errno("epoll_ctl", number);
    }
    return subscription(this, {id});
  }

  void unwatch(std::uint64_t id) override {
    ::epoll_ctl(set_.get(), EPOLL_CTL_DEL, members_.find(id)->fd, nullptr);
    members_.erase(id);
  }

  void dispatch() {
    std::array<epoll_event, 64> events;
    const int count = ::epoll_wait(set_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      if (const member* ready = members_.find(events[i].data.u64)) ready->action();
    }
  }

  file_descriptor set_;
  subscription on_reactor_;
  slot_table<member> members_;
};

}  // namespace cordma::detail
