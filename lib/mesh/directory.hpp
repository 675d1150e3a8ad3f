// Finds the mesh peer that an address refers to, however the address is spelled.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <cordma/lib/address/address.hpp>

namespace cordma::detail {

// Maps addresses to peer numbers. It ignores the scheme. A mesh that listens on a wildcard matches
// each address of this host that the wildcard covers.
class mesh_directory {
 public:
  using number = std::uint32_t;
  using host_addresses = std::vector<socket_address> (*)();

  explicit mesh_directory(host_addresses own = local_addresses) : own_(own) {}

  // `places` are the addresses that a host name resolved to, and may be empty.
  std::optional<number> find(const address& where, std::span<const endpoint> places = {}) const;
  // An address that already belongs to a peer keeps that peer.
  void add(number peer, const address& where, std::span<const endpoint> places = {});
  void remove(number peer);

  // The address of a peer that claims to listen on `claimed`, and that connected from `seen`.
  // Returns nothing if we know no route to it. Errors: invalid_argument.
  result<std::optional<address>> locate_client(std::string claimed, std::string_view seen) const;

  // False also for a host name, which would need a look-up.
  bool is_on_this_host(const address& where) const;

 private:
  std::optional<number> find_key(const std::string& key) const;
  std::optional<number> find_place(const endpoint& place) const;
  bool is_on_this_host(const socket_address& ip) const;

  host_addresses own_;
  std::unordered_map<std::string, number> numbers_;
  std::unordered_multimap<number, std::string> keys_;
};

}  // namespace cordma::detail
