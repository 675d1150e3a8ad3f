#pragma once

#include <cstddef>

#include <cordma/coro/packet/interface.hpp>
#include <cordma/lib/ethernet/arp.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {

// What makes the network bring a port its frames: the adapter's address filter, the multicast
// group, and ARP. With either backend it goes through the kernel, on a socket of its own. So ARP is
// answered while the ring is full, and the host still gets the requests for its own addresses.
class address_claim {
 public:
  static result<address_claim> open(const network_interface& where, const steering& rule,
                                    bool answer_arp);

  int descriptor() const { return socket_.get(); }
  bool speaks_arp() const { return speaks_arp_; }
  // Both give the number of frames that they sent.
  std::size_t answer_requests();
  std::size_t announce();
  bool has_lost_interface() const;

 private:
  result<> admit_mac(const network_interface& where);
  result<> join_group(const network_interface& where);
  std::size_t send(const arp_frame& frame);

  steering rule_;
  bool speaks_arp_ = false;
  private_descriptor socket_, group_;
};

}  // namespace cordma::detail
