#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/tcp/tcp_socket.hpp>

namespace cordma::detail::tcp {
namespace {

// A listener on [::] sees an IPv4 client at an IPv6 address.
socket_address address_from(decltype(&::getsockname) ask, int fd) {
  sockaddr_in6 found{};
  socklen_t size = sizeof found;
  ask(fd, reinterpret_cast<sockaddr*>(&found), &size);
  if (found.sin6_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&found.sin6_addr)) {
    return socket_address(reinterpret_cast<const sockaddr&>(found));
  }
  sockaddr_in plain{.sin_family = AF_INET, .sin_port = found.sin6_port};
  std::memcpy(&plain.sin_addr, &found.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
  return socket_address(reinterpret_cast<const sockaddr&>(plain));
}

error bind_error(const socket_address& local, int number) {
  const std::string detail = describe_errno("bind", number);
  if (number == EADDRNOTAVAIL) {
    return {errc::unreachable, text(detail, "; ", local.host(), " is not an address of this host")};
  }
  const char* const advice = number == EADDRINUSE ? "; `ss -ltnp` shows who has that TCP port"
                             : number == EACCES   ? "; a TCP port below 1024 needs a privilege"
                                                  : "";
  return with_advice(detail + advice, number);
}

}  // namespace

tcp_socket tcp_socket::opened_by(auto open) {
  const forks_delayed until_it_is_kept_from_children;
  tcp_socket made;
  made.file_ = private_descriptor(file_descriptor::opened_by(open));
  return made;
}

// An accepted socket inherits TCP_NODELAY.
result<tcp_socket> tcp_socket::open(int family) {
  tcp_socket made =
      opened_by([&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!made) return from_errno("socket", errno);
  made.set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  return made;
}

void tcp_socket::set_option(int level, int name, int value) const {
  ::setsockopt(descriptor(), level, name, &value, sizeof value);
}

result<tcp_socket> tcp_socket::connect(const socket_address& peer,
                                       const std::optional<socket_address>& source) {
  if (source && source->family() != peer.family()) {
    return error(errc::invalid_argument,
                 "source_address and the peer must both be IPv4, or both IPv6");
  }
  auto made = open(peer.family());
  if (!made) return made;
  if (source) {
    made->set_option(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (::bind(made->descriptor(), source->native(), source->size()) != 0) {
      return bind_error(*source, errno);
    }
  }
  if (::connect(made->descriptor(), peer.native(), peer.size()) != 0 && errno != EINPROGRESS) {
    return from_errno("connect", errno);
  }
  return made;
}

result<tcp_socket> tcp_socket::listen(const socket_address& local, int queue_length,
                                      std::chrono::milliseconds patience) {
  auto made = open(local.family());
  if (!made) return made;
  made->set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  if (local.family() == AF_INET6) made->set_option(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  made->set_option(IPPROTO_TCP, TCP_DEFER_ACCEPT, static_cast<int>(quiet_time(patience).count()));
  if (::bind(made->descriptor(), local.native(), local.size()) != 0)
    return bind_error(local, errno);
  if (::listen(made->descriptor(), queue_length) != 0) return from_errno("listen", errno);
  return made;
}

tcp_socket tcp_socket::accept() const {
  return opened_by(
      [this] { return ::accept4(descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

socket_address tcp_socket::local_address() const {
  return address_from(::getsockname, descriptor());
}
socket_address tcp_socket::peer_address() const {
  return address_from(::getpeername, descriptor());
}

ssize_t tcp_socket::send(std::span<const std::byte> bytes) const {
  return ::send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

ssize_t tcp_socket::send(std::span<iovec> pieces) const {
  if (pieces.size() == 1) {
    return send({static_cast<const std::byte*>(pieces[0].iov_base), pieces[0].iov_len});
  }
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  return ::sendmsg(descriptor(), &message, MSG_NOSIGNAL);
}

ssize_t tcp_socket::receive(std::span<std::byte> into) const {
  return ::recv(descriptor(), into.data(), into.size(), 0);
}

ssize_t tcp_socket::receive(std::span<std::byte> first, std::span<std::byte> second) const {
  if (first.empty()) return receive(second);
  std::array<iovec, 2> pieces{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  return ::recvmsg(descriptor(), &message, 0);
}

void tcp_socket::end_output() const { ::shutdown(descriptor(), SHUT_WR); }

void tcp_socket::keep_alive(std::chrono::milliseconds keepalive) const {
  if (keepalive.count() == 0) return;
  set_option(IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(quiet_time(keepalive).count()));
  set_option(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(IPPROTO_TCP, TCP_KEEPCNT, keepalive_probes);
  set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
}

// A high low-water mark grows the buffer for good. SO_RCVBUF would stop it from growing further.
void tcp_socket::make_room_for(std::size_t bytes) const {
  set_option(SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(std::min<std::size_t>(bytes, INT_MAX / 2)));
  set_option(SOL_SOCKET, SO_RCVLOWAT, 1);
}

bool tcp_socket::has_hung_up() const {
  pollfd asked{descriptor(), POLLRDHUP, 0};
  return ::poll(&asked, 1, 0) == 1;
}

bool tcp_socket::has_delivered_all() const {
  int unacknowledged = -1;
  return ::ioctl(descriptor(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
}

// When it cannot send, TCP sends window probes. A live peer answers each, unless one is lost. Bytes
// that are sent again into a closed window do not count as retransmissions.
socket_state tcp_socket::state() const {
  tcp_info known{};
  socklen_t size = sizeof known;
  ::getsockopt(descriptor(), IPPROTO_TCP, TCP_INFO, &known, &size);
  return {std::chrono::milliseconds(std::min(known.tcpi_last_ack_recv, known.tcpi_last_data_recv)),
          known.tcpi_retransmits > 1 || known.tcpi_probes >= keepalive_probes};
}

}  // namespace cordma::detail::tcp
