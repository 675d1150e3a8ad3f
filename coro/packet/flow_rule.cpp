#include <arpa/inet.h>

#include <cstddef>
#include <cstring>

#include <cordma/coro/packet/flow_rule.hpp>

namespace cordma::detail {
namespace {

// A rule is as much of this as it has layers.
struct flow_layers {
  ibv_flow_attr head;
  ibv_flow_spec_eth ethernet;
  ibv_flow_spec_ipv4 ip;
  ibv_flow_spec_tcp_udp udp;
};
static_assert(sizeof(flow_layers) == sizeof(ibv_flow_attr) + sizeof(ibv_flow_spec_eth) +
                                         sizeof(ibv_flow_spec_ipv4) +
                                         sizeof(ibv_flow_spec_tcp_udp));

template <class Spec>
void add_layer(ibv_flow_attr& head, Spec& spec, ibv_flow_spec_type type) {
  spec.type = type;
  spec.size = sizeof spec;
  head.size += sizeof spec;
  ++head.num_of_specs;
}

}  // namespace

int destroy_flow_rule(ibv_flow* flow) { return ::ibv_destroy_flow(flow); }

// Each mask is full or empty, as most adapters take no other.
flow_rule make_flow_rule(ibv_qp& pair, std::uint8_t port, const steering& rule) {
  flow_layers all;
  std::memset(&all, 0, sizeof all);
  all.head.type = IBV_FLOW_ATTR_NORMAL;
  all.head.size = sizeof all.head;
  all.head.port = port;

  add_layer(all.head, all.ethernet, IBV_FLOW_SPEC_ETH);
  std::memcpy(all.ethernet.val.dst_mac, rule.mac.data(), rule.mac.size());
  std::memset(all.ethernet.mask.dst_mac, 0xff, rule.mac.size());
  if (rule.depth() != frame_layer::ethernet) {
    all.ethernet.val.ether_type = htons(ipv4_type);
    all.ethernet.mask.ether_type = 0xffff;
    add_layer(all.head, all.ip, IBV_FLOW_SPEC_IPV4);
  }
  if (rule.ip) {
    std::memcpy(&all.ip.val.dst_ip, rule.ip->data(), rule.ip->size());
    all.ip.mask.dst_ip = 0xffffffff;
  }
  if (rule.udp_port != 0) {
    add_layer(all.head, all.udp, IBV_FLOW_SPEC_UDP);
    all.udp.val.dst_port = htons(rule.udp_port);
    all.udp.mask.dst_port = 0xffff;
  }
  return flow_rule(::ibv_create_flow(&pair, &all.head));
}

}  // namespace cordma::detail
