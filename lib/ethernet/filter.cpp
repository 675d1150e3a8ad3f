#include <boost/endian/conversion.hpp>
#include <linux/if_packet.h>

#include <cstddef>

#include <cordma/lib/ethernet/filter.hpp>

namespace cordma::detail {
namespace {

// A row of tests, of which a frame must pass all.
class filter_writer {
 public:
  void add(std::uint16_t code, std::uint32_t operand) { program_.push_back({code, 0, 0, operand}); }

  void require(std::uint16_t load, std::uint32_t offset, std::uint32_t value) {
    add(BPF_LD | load, offset);
    program_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, value});
    add(BPF_RET | BPF_K, 0);
  }
  void forbid(std::uint16_t load, std::uint32_t offset, std::uint16_t test, std::uint32_t value) {
    add(BPF_LD | load, offset);
    program_.push_back({static_cast<std::uint16_t>(BPF_JMP | test), 0, 1, value});
    add(BPF_RET | BPF_K, 0);
  }

  std::vector<sock_filter> finish() {
    add(BPF_RET | BPF_K, ~0U);
    return std::move(program_);
  }

 private:
  std::vector<sock_filter> program_;
};

}  // namespace

std::vector<sock_filter> filter_for(const steering& rule) {
  using boost::endian::load_big_u16, boost::endian::load_big_u32;
  constexpr std::uint16_t word = BPF_W | BPF_ABS, half = BPF_H | BPF_ABS, octet = BPF_B | BPF_ABS;
  constexpr std::uint32_t ip = sizeof(ethernet_header);
  filter_writer tests;
  tests.forbid(word, SKF_AD_OFF + SKF_AD_PKTTYPE, BPF_JEQ, PACKET_OUTGOING);
  tests.require(word, 0, load_big_u32(rule.mac.data()));
  tests.require(half, 4, load_big_u16(&rule.mac[4]));
  if (rule.depth() != frame_layer::ethernet) {
    tests.require(half, offsetof(ethernet_header, type), ipv4_type);
  }
  if (rule.ip) {
    tests.require(word, ip + offsetof(ipv4_header, destination), load_big_u32(rule.ip->data()));
  }
  if (rule.udp_port != 0) {
    tests.require(octet, ip + offsetof(ipv4_header, protocol), udp_protocol);
    // A later fragment has payload where the first has its ports.
    tests.forbid(half, ip + offsetof(ipv4_header, fragment), BPF_JSET, fragment_offset_bits);
    tests.add(BPF_LDX | BPF_B | BPF_MSH, ip);  // the size of the IPv4 header
    tests.require(BPF_H | BPF_IND, ip + offsetof(udp_header, destination_port), rule.udp_port);
  }
  return tests.finish();
}

}  // namespace cordma::detail
