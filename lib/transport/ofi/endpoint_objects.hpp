#pragma once

#include <rdma/fi_endpoint.h>

#include <cstddef>
#include <memory>
#include <vector>

#include <cordma/lib/transport/ofi/packet_pool.hpp>

namespace cordma::detail::ofi {

// An endpoint's address, padded with zeros, so that a text ends whatever a peer has sent.
using padded_name = std::vector<std::byte>;
inline constexpr std::size_t longest_name = 256;

// libfabric's objects for one endpoint, in the order in which they are opened.
struct endpoint_objects : immovable {
  static result<std::shared_ptr<endpoint_objects>> open(fi_info& route, std::size_t most_peers);
  ~endpoint_objects();

  // The shm provider reaches an endpoint of the same process through that one's own mapping, and
  // crashes if it is closed. So a peer must hold what this gives: null for another process's name,
  // and an error if it is too late.
  static result<std::shared_ptr<endpoint_objects>> hold_if_ours(const padded_name& name);

  handle<fid_fabric> fabric;
  handle<fid_eq> events;
  handle<fid_domain> domain;
  handle<fid_av> addresses;
  handle<fid_cq> completions;
  packet_pool packets;
  handle<fid_ep> endpoint;
  std::vector<std::byte> name;
  bool uses_rxm = false;
};

}  // namespace cordma::detail::ofi
