#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/descriptors.hpp>

namespace cordma::detail::ofi {
namespace {

struct stat status_of(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status;
}

template <class Value>
std::optional<Value> socket_option(int fd, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  return ::getsockopt(fd, level, name, &value, &size) == 0 ? std::optional(value) : std::nullopt;
}

bool is_tcp_socket(int fd) {
  return socket_option<int>(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
}

std::vector<int> inheritable_descriptors() {
  std::vector<int> found;
  std::error_code problem;
  for (std::filesystem::directory_iterator each("/proc/self/fd", problem), end; each != end;
       each.increment(problem)) {
    const int fd = std::atoi(each->path().filename().c_str());
    if (::fcntl(fd, F_GETFD) == 0) found.push_back(fd);
  }
  std::ranges::sort(found);
  return found;
}

bool is_socket_pair(int fd) {
  const auto other_end = socket_option<ucred>(fd, SOL_SOCKET, SO_PEERCRED);
  return other_end && other_end->pid == ::getpid();
}

// Another thread may have opened something too, so only the kinds that libfabric waits with count.
bool is_for_waiting(int fd) {
  std::error_code ignored;
  return is_socket_pair(fd) || std::filesystem::read_symlink(text("/proc/self/fd/", fd), ignored) ==
                                   "anon_inode:[eventpoll]";
}

result<> add_watched(int epoll_set, std::vector<int>& found) {
  const c_handle<std::FILE, std::fclose> listing(
      std::fopen(text("/proc/self/fdinfo/", epoll_set).c_str(), "re"));
  if (!listing && (errno == EMFILE || errno == ENFILE))
    return from_errno("opening /proc/self/fdinfo", errno);
  std::array<char, 256> line{};
  while (listing && std::fgets(line.data(), line.size(), listing.get()) != nullptr) {
    constexpr std::string_view label = "tfd:";
    if (!std::string_view(line.data()).starts_with(label)) continue;
    const int fd = std::atoi(&line[label.size()]);
    found.push_back(fd);
    if (S_ISSOCK(status_of(fd).st_mode)) continue;
    if (auto within = add_watched(fd, found); !within) return within;
  }
  return {};
}

}  // namespace

closed_on_exec::closed_on_exec() : before_(inheritable_descriptors()) {}

closed_on_exec::~closed_on_exec() {
  for (const int fd : inheritable_descriptors()) {
    if (!std::ranges::binary_search(before_, fd) && is_for_waiting(fd)) {
      ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
  }
}

result<std::vector<int>> watched_by(int epoll_set) {
  std::vector<int> found;
  if (auto listed = add_watched(epoll_set, found); !listed) return listed.error();
  std::ranges::sort(found);
  return found;
}

void unwatch_socket_pairs(int epoll_set) {
  const auto watched = watched_by(epoll_set);
  if (!watched) return;
  for (const int fd : *watched) {
    if (is_socket_pair(fd)) ::epoll_ctl(epoll_set, EPOLL_CTL_DEL, fd, nullptr);
  }
}

adopted_descriptor::adopted_descriptor(int fd)
    : fd_(fd), inode_(status_of(fd).st_ino), kept_(std::make_unique<kept_from_children>(fd)) {
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  if (!is_tcp_socket(fd)) return;
  make_nonblocking(fd);
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  auto* const native = reinterpret_cast<sockaddr*>(&address);
  if (::getpeername(fd, native, &size) == 0) peer_ = socket_address(*native).to_string();
}

bool adopted_descriptor::is_still_open() const { return status_of(fd_).st_ino == inode_; }

bool adopted_descriptor::has_hung_up() const {
  pollfd asked{fd_, POLLRDHUP, 0};
  return ::poll(&asked, 1, 0) == 1;
}

void adopted_descriptor::shut_down() const { ::shutdown(fd_, SHUT_RDWR); }

void adopted_descriptor::limit_blocking_reads() const {
  const timeval shortest{0, 1};
  ::setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &shortest, sizeof shortest);
}

bool adopted_descriptor::has_delivered_all() const {
  int unacknowledged = -1;
  return ::ioctl(fd_, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

// A high low-water mark grows the buffer for good. SO_RCVBUF would stop it from growing further.
void adopted_descriptor::make_room_for(std::size_t bytes) const {
  for (const int mark : {static_cast<int>(std::min<std::size_t>(bytes, INT_MAX / 2)), 1}) {
    ::setsockopt(fd_, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
  }
}

// When it cannot send, TCP sends window probes. A live peer answers each before the next.
std::optional<dead_peer_detector::sample> adopted_descriptor::state() const {
  const auto known = socket_option<tcp_info>(fd_, IPPROTO_TCP, TCP_INFO);
  if (!known) return std::nullopt;
  return dead_peer_detector::sample{std::chrono::milliseconds(known->tcpi_last_ack_recv),
                                    known->tcpi_unacked != 0 || known->tcpi_probes > 1};
}

result<std::vector<adopted_descriptor>> adopt_new_sockets(int epoll_set,
                                                          const std::vector<int>& known) {
  const auto watched = watched_by(epoll_set);
  if (!watched) return watched.error();
  std::vector<adopted_descriptor> adopted;
  for (const int fd : *watched) {
    if (!std::ranges::binary_search(known, fd) && is_tcp_socket(fd)) adopted.emplace_back(fd);
  }
  return adopted;
}

result<std::optional<adopted_descriptor>> adopt_socket_after(
    int epoll_set, const std::function<result<>()>& call) {
  const auto before = watched_by(epoll_set);
  const result<> called = before ? call() : before.error();
  auto added = called ? adopt_new_sockets(epoll_set, *before) : called.error();
  if (!added) return added.error();
  return added->empty() ? std::nullopt : std::optional(std::move(added->front()));
}

}  // namespace cordma::detail::ofi
