#include <algorithm>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/mesh/directory.hpp>

namespace cordma::detail {
namespace {

// Turns an IPv4-mapped IPv6 address into plain IPv4.
socket_address plain(const socket_address& ip) {
  constexpr std::string_view mapped_prefix = "::ffff:";
  const std::string host = ip.host();
  if (!host.starts_with(mapped_prefix)) return ip;
  const auto bare = socket_address::from_numeric(host.substr(mapped_prefix.size()), ip.port());
  return bare && bare->family() == AF_INET ? *bare : ip;
}

std::string wildcard_key(int family, std::uint16_t port) {
  return text(family == AF_INET ? "*4:" : "*6:", port);
}

std::string key_of(const endpoint& place) {
  if (!place.name.empty()) return text("//", place.name);
  const socket_address ip = plain(place.ip);
  return ip.is_wildcard() ? wildcard_key(ip.family(), ip.port()) : ip.to_string();
}

std::string key_of(const address& where) {
  if (const auto place = without_look_up(where)) return key_of(*place);
  return lowered(text(where.host, ":", where.port));
}

// A scope names an interface of the host that wrote the address, so use the one that we saw.
void replace_scope(std::string& claimed, std::string_view seen) {
  const auto scope_in = [](std::string_view written) {
    const std::size_t begin = written.find('%'), end = written.find(']');
    return begin < end && end != std::string_view::npos ? written.substr(begin, end - begin)
                                                        : std::string_view();
  };
  const std::string_view theirs = scope_in(claimed), ours = scope_in(seen);
  if (!theirs.empty() && !ours.empty()) claimed.replace(claimed.find('%'), theirs.size(), ours);
}

}  // namespace

std::optional<mesh_directory::number> mesh_directory::find(const address& where,
                                                           std::span<const endpoint> places) const {
  if (const auto place = without_look_up(where)) return find_place(*place);
  std::optional<number> found = find_key(key_of(where));
  for (const endpoint& each : places) {
    if (!found) found = find_place(each);
  }
  return found;
}

std::optional<mesh_directory::number> mesh_directory::find_key(const std::string& key) const {
  const auto found = numbers_.find(key);
  return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<mesh_directory::number> mesh_directory::find_place(const endpoint& place) const {
  if (const auto exact = find_key(key_of(place)); exact || !place.name.empty()) return exact;
  const socket_address ip = plain(place.ip);
  // [::] covers both families, and 0.0.0.0 only its own.
  auto covering = find_key(wildcard_key(ip.family(), ip.port()));
  if (!covering) covering = find_key(wildcard_key(AF_INET6, ip.port()));
  if (!ip.is_wildcard()) return covering && is_on_this_host(ip) ? covering : std::nullopt;
  if (covering) return covering;
  std::vector<socket_address> all = own_();
  // Shared memory serves these even where their interface is down.
  for (const char* loopback : {"127.0.0.1", "::1"}) {
    all.push_back(*socket_address::from_numeric(loopback, 0));
  }
  all.push_back(*socket_address::from_numeric("0.0.0.0", 0));
  for (const socket_address& own : all) {
    if (ip.family() == AF_INET && own.family() != AF_INET) continue;
    if (const auto covered = find_key(key_of(endpoint{own.with_port(ip.port())}))) return covered;
  }
  return std::nullopt;
}

bool mesh_directory::is_on_this_host(const socket_address& ip) const {
  const std::string host = ip.host();
  return ip.is_loopback() ||
         std::ranges::any_of(own_(), [&](const auto& own) { return own.host() == host; });
}

bool mesh_directory::is_on_this_host(const address& where) const {
  if (where.scheme == "shm") return true;
  const auto place = without_look_up(where);
  return place && (plain(place->ip).is_wildcard() || is_on_this_host(plain(place->ip)));
}

void mesh_directory::add(number peer, const address& where, std::span<const endpoint> places) {
  const auto add_key = [&](const std::string& key) {
    if (numbers_.emplace(key, peer).second) keys_.emplace(peer, key);
  };
  add_key(key_of(where));
  for (const endpoint& each : places) add_key(key_of(each));
}

void mesh_directory::remove(number peer) {
  const auto [first, last] = keys_.equal_range(peer);
  for (auto each = first; each != last; ++each) numbers_.erase(each->second);
  keys_.erase(first, last);
}

result<std::optional<address>> mesh_directory::locate_client(std::string claimed,
                                                             std::string_view seen) const {
  replace_scope(claimed, seen);
  auto where = parse_address(claimed);
  if (!where) return where.error();
  const auto place = without_look_up(*where);
  if (!place || (place->name.empty() && where->port == 0)) {
    return error(errc::invalid_argument, "no listener has such an address");
  }
  // A connection that comes from no IP address comes from this host.
  const auto source = parse_address(seen);
  const auto origin = source ? without_look_up(*source) : std::nullopt;
  if (!origin || !origin->name.empty() || is_on_this_host(plain(origin->ip))) {
    return std::optional(*where);
  }
  if (!place->name.empty() || plain(place->ip).is_loopback()) return std::optional<address>();
  if (const socket_address own = plain(place->ip), from = plain(origin->ip); own.is_wildcard()) {
    if (own.family() == AF_INET && from.family() != AF_INET) return std::optional<address>();
    where->host = from.host();
  }
  return std::optional(*where);
}

}  // namespace cordma::detail
