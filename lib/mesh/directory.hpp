// Which addresses mean the same mesh.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <cordma/lib/address/endpoint.hpp>

namespace cordma::detail {

// Numbers by address. The scheme plays no part, and a mesh on a wildcard goes by each address of
// this host that the wildcard covers.
class mesh_directory {
 public:
  using number = std::uint32_t;
  using host_addresses = std::vector<socket_address> (*)();

  explicit mesh_directory(host_addresses own = local_addresses) : own_(own) {}

  // `places` are what a host name was looked up as, and may be empty.
  std::optional<number> find(const address& where, std::span<const endpoint> places = {}) const;
  // Spellings that are taken stay as they are.
  void add(number peer, const address& where, std::span<const endpoint> places = {});
  void remove(number peer);

  // Where to reach a caller that says it listens on `claimed`, and whose connection comes from
  // `seen`. Nothing if we know of no way there. Errors: invalid_argument.
  result<std::optional<address>> locate_caller(std::string claimed, std::string_view seen) const;

 private:
  std::optional<number> find_key(const std::string& key) const;
  std::optional<number> find_place(const endpoint& place) const;
  bool is_on_this_host(const socket_address& ip) const;

  host_addresses own_;
  std::unordered_map<std::string, number> numbers_;
  std::unordered_multimap<number, std::string> keys_;
};

}  // namespace cordma::detail
