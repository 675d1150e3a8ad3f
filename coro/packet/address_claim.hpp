#pragma once

#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>

#include <cordma/coro/packet/interface.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/ethernet/arp.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {

// Makes the network deliver a rule's frames to this host: it sets the adapter's address filter,
// joins the multicast group and answers ARP. With either backend this goes through the kernel, on a
// separate socket. So ARP is answered while the ring is full, and the host still gets the requests
// for its own addresses.
class address_claim {
 public:
  static result<address_claim> open(const network_interface& where, const steering& rule,
                                    bool answer_arp) {
    auto socket = open_packet_socket();
    if (!socket) return socket.error();
    address_claim made;
    made.rule_ = rule;
    made.speaks_arp_ = answer_arp && rule.owns_address();
    made.socket_ = std::move(*socket);
    result<> outcome = bind_packet_socket(made.descriptor(), where, arp_type);
    if (outcome && rule.mac != where.mac && rule.mac != broadcast_mac)
      outcome = made.admit_mac(where);
    if (outcome && rule.ip && is_group(*rule.ip)) outcome = made.join_group(where);
    if (!outcome) return outcome.error();
    return made;
  }

  int descriptor() const { return socket_.get(); }
  bool speaks_arp() const { return speaks_arp_; }
  // These two return the number of frames that they sent.
  std::size_t answer_requests() {
    constexpr int most_in_a_turn = 64;
    std::size_t answered = 0;
    for (int left = most_in_a_turn; left != 0; --left) {
      arp_frame request;
      const ssize_t size = ::recv(descriptor(), request.data(), request.size(), 0);
      if (size < 0) break;
      if (!speaks_arp_) continue;
      const auto answer =
          arp_answer({request.data(), static_cast<std::size_t>(size)}, rule_.mac, *rule_.ip);
      if (answer) answered += send(*answer);
    }
    return answered;
  }

  std::size_t announce() { return send(arp_announcement(rule_.mac, *rule_.ip)); }
  bool has_lost_interface() const {
    sockaddr_ll bound{};
    socklen_t size = sizeof bound;
    ::getsockname(descriptor(), reinterpret_cast<sockaddr*>(&bound), &size);
    return bound.sll_ifindex < 0;
  }

 private:
  result<> admit_mac(const network_interface& where) {
    packet_mreq request{.mr_ifindex = where.index, .mr_alen = sizeof(mac_address)};
    request.mr_type = is_group(rule_.mac) ? PACKET_MR_MULTICAST : PACKET_MR_UNICAST;
    std::memcpy(request.mr_address, rule_.mac.data(), rule_.mac.size());
    return set_option(descriptor(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, "PACKET_ADD_MEMBERSHIP",
                      request);
  }

  // The kernel then sends the IGMP reports for the group.
  result<> join_group(const network_interface& where) {
    file_descriptor member(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!member) return from_errno("socket", errno);
    ip_mreqn request{.imr_ifindex = where.index};
    std::memcpy(&request.imr_multiaddr, rule_.ip->data(), rule_.ip->size());
    group_ = private_descriptor(std::move(member));
    return set_option(group_.get(), IPPROTO_IP, IP_ADD_MEMBERSHIP, "IP_ADD_MEMBERSHIP", request);
  }

  // A failed send counts as a loss on the wire, which ARP tolerates.
  std::size_t send(const arp_frame& frame) {
    return ::send(descriptor(), frame.data(), frame.size(), 0) > 0 ? 1 : 0;
  }

  steering rule_;
  bool speaks_arp_ = false;
  private_descriptor socket_, group_;
};

}  // namespace cordma::detail
