#include <array>
#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/shm/socket_set.hpp>

namespace cordma::detail::shm {

result<> socket_set::open(watcher& reactor) {
  if (set_) return {};
  file_descriptor made(::epoll_create1(EPOLL_CLOEXEC));
  if (!made) return from_errno("epoll_create1", errno);
  auto watching = reactor.watch(made.get(), callback::to<&socket_set::dispatch>(this));
  if (!watching) return watching.error();
  set_ = std::move(made);
  on_reactor_ = std::move(*watching);
  return {};
}

void socket_set::close() {
  on_reactor_.reset();
  set_ = {};
}

result<watcher::subscription> socket_set::add(int fd, std::uint32_t events, callback action) {
  const std::uint64_t id = members_.insert({fd, action});
  epoll_event wanted{.events = events, .data = {.u64 = id}};
  if (::epoll_ctl(set_.get(), EPOLL_CTL_ADD, fd, &wanted) != 0) {
    const int number = errno;
    members_.erase(id);
    return from_errno("epoll_ctl", number);
  }
  return subscription(this, {id});
}

void socket_set::unwatch(std::uint64_t id) {
  ::epoll_ctl(set_.get(), EPOLL_CTL_DEL, members_.find(id)->fd, nullptr);
  members_.erase(id);
}

void socket_set::dispatch() {
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(set_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    if (const member* ready = members_.find(events[i].data.u64)) ready->action();
  }
}

}  // namespace cordma::detail::shm
