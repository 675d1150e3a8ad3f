#include <cerrno>

#include <cordma/lib/address/route.hpp>
#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// Connecting a datagram socket only looks the route up. Returns the errno of that, or 0.
int look_up_route(const socket_address& peer, socket_address& source) {
  const auto probe = file_descriptor::opened_by(
      [&] { return ::socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!probe) return errno;
  const int on = 1;  // Otherwise a broadcast address would read as prohibited.
  ::setsockopt(probe.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
  if (::connect(probe.get(), peer.native(), peer.size()) != 0) return errno;
  sockaddr_in6 own{};
  socklen_t size = sizeof own;
  ::getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size);
  source = socket_address(reinterpret_cast<const sockaddr&>(own));
  return 0;
}

}  // namespace

result<socket_address> source_address_for(const socket_address& peer) {
  socket_address source;
  if (const int number = look_up_route(peer, source); number != 0) {
    return error(errc::unreachable, describe_errno("connect", number));
  }
  return source;
}

error routing_refusal(const socket_address& peer) {
  if (peer.lacks_scope()) return {};  // That gives EINVAL too.
  socket_address source;
  const int number = look_up_route(peer, source);
  if (number != EINVAL && number != EACCES) return {};
  return {errc::unreachable,
          text("this host has a ", number == EINVAL ? "blackhole" : "prohibit", " route to ",
               peer.host(), "; see `ip route show table all` and `ip rule`")};
}

}  // namespace cordma::detail
