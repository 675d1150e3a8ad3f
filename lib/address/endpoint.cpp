#include <netdb.h>

#include <cordma/lib/address/endpoint.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

std::optional<endpoint> without_look_up(const address& where) {
  if (!where.name.empty()) return endpoint{{}, where.name, where.scheme};
  if (const auto ip = socket_address::from_numeric(where.host, where.port)) {
    return endpoint{*ip, {}, where.scheme};
  }
  return std::nullopt;
}

result<std::vector<endpoint>> look_up(const address& where) {
  if (const auto plain = without_look_up(where)) return std::vector{*plain};
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(where.host.c_str(), nullptr, &hints, &first); code != 0) {
    return error(errc::unreachable,
                 text("cannot look up \"", where.host, "\": ", ::gai_strerror(code)));
  }
  std::vector<endpoint> found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
      if (each->ai_family != family) continue;
      found.push_back({socket_address(*each->ai_addr).with_port(where.port), {}, where.scheme});
    }
  }
  ::freeaddrinfo(first);
  if (found.empty())
    return error(errc::unreachable, text("\"", where.host, "\" has no IP address"));
  return found;
}

}  // namespace cordma::detail
