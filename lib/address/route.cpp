#include <cerrno>

#include <cordma/lib/address/route.hpp>
#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// Connecting a datagram socket only looks the route up. Returns the errno of that, or 0.
int route_errno(const socket_address& peer) {
  const auto probe = file_descriptor::opened_by(
      [&] { return ::socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!probe) return 0;
  const int on = 1;  // Otherwise a broadcast address would read as prohibited.
  ::setsockopt(probe.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
  const socklen_t size = peer.family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return ::connect(probe.get(), peer.native(), size) == 0 ? 0 : errno;
}

}  // namespace

error routing_refusal(const socket_address& peer) {
  if (peer.lacks_scope()) return {};  // That gives EINVAL too.
  const int number = route_errno(peer);
  if (number != EINVAL && number != EACCES) return {};
  return {errc::unreachable,
          text("this host has a ", number == EINVAL ? "blackhole" : "prohibit", " route to ",
               peer.host(), "; see `ip route show table all` and `ip rule`")};
}

}  // namespace cordma::detail
