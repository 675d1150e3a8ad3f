// The AF_PACKET backend. Its ring is of version 2, which shows each frame at once; version 3 holds
// frames back until a block is full or a timer ends.
#include <boost/endian/conversion.hpp>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <numaif.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <limits>

#include <cordma/coro/packet/frame_queue.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/ethernet/steering.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma::detail {
namespace {

// While this lives, the kernel allocates for this thread from that NUMA node if it can. There is no
// other way to place memory that the kernel owns.
class node_preference : immovable {
 public:
  explicit node_preference(int node) {
    if (node < 0 || node >= most_nodes) return;
    node_set nodes{};
    nodes[node / word_bits] = 1UL << node % word_bits;
    changed_ =
        ::get_mempolicy(&earlier_mode_, earlier_nodes_.data(), most_nodes + 1, nullptr, 0) == 0 &&
        ::set_mempolicy(MPOL_PREFERRED, nodes.data(), most_nodes + 1) == 0;
  }

  ~node_preference() {
    if (changed_) ::set_mempolicy(earlier_mode_, earlier_nodes_.data(), most_nodes + 1);
  }

 private:
  static constexpr int word_bits = std::numeric_limits<unsigned long>::digits;
  using node_set = std::array<unsigned long, most_nodes / word_bits>;

  bool changed_ = false;
  int earlier_mode_ = 0;
  node_set earlier_nodes_{};
};

// Builds a BPF program from tests, all of which a frame must pass.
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

// A classic BPF program that passes the incoming frames which match the rule, uncut. The kernel has
// removed any VLAN tag before it runs.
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

class socket_ring final : public frame_queue {
 public:
  result<> open(const network_interface& where, const steering& rule,
                const packet_port_options& options) {
    auto made = open_packet_socket();
    if (!made) return made.error();
    socket_ = std::move(*made);
    const placement memory{{.numa_node = options.numa_node}, where.numa_node()};
    result<> outcome = map_ring(options, memory);
    if (outcome) outcome = attach(filter_for(rule));
    if (outcome) outcome = watch_edges();
    if (!outcome) return outcome;
    info = {.backend = packet_backend::af_packet,
            .description = "an AF_PACKET ring",
            .ring_frames = layout_.tp_frame_nr,
            .numa_node = options.numa_node.value_or(memory.device_node)};
    const bool any_type = rule.depth() == frame_layer::ethernet;
    return bind_packet_socket(socket_.get(), where, any_type ? ETH_P_ALL : ETH_P_IP);
  }

  result<std::size_t> take(std::size_t first, std::span<ethernet_frame> frames) override {
    using namespace std::chrono;
    std::size_t count = 0;
    for (; count < frames.size(); ++count) {
      tpacket2_hdr& slot = slot_at(first + count);
      const auto status = std::atomic_ref(slot.tp_status).load(std::memory_order_acquire);
      if ((status & TP_STATUS_USER) == 0) break;
      frames[count] = {{reinterpret_cast<const std::byte*>(&slot) + slot.tp_mac,
                        slot.tp_snaplen == slot.tp_len ? slot.tp_len : 0},
                       system_clock::time_point(seconds(slot.tp_sec) + nanoseconds(slot.tp_nsec))};
    }
    return count;
  }

  void refill(slot_run slots) override {
    for (std::size_t index = slots.first; index < slots.first + slots.count; ++index) {
      std::atomic_ref(slot_at(index).tp_status).store(TP_STATUS_KERNEL, std::memory_order_release);
    }
  }

  result<bool> try_send(std::span<const std::byte> frame) override {
    const auto send = [&] { return ::send(socket_.get(), frame.data(), frame.size(), 0) >= 0; };
    // An interface that went down leaves an error, which fails one send even once it is up again.
    if (send() || (errno == ENETDOWN && send())) return true;
    if (errno == EAGAIN) return false;
    if (errno == EMSGSIZE) return error(errc::message_too_large, describe_errno("send", errno));
    if (errno == ENXIO) return error(errc::device_removed, describe_errno("send", errno));
    return from_errno("send", errno);
  }

  // Reading the kernel's count clears it.
  std::optional<std::uint64_t> dropped() override {
    tpacket_stats counts{};
    socklen_t size = sizeof counts;
    ::getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &counts, &size);
    return dropped_ += counts.tp_drops;
  }

  std::vector<int> descriptors() const override { return {edges_.get()}; }
  result<> arm() override { return {}; }

  result<> clear_descriptors() override {
    epoll_event event{};
    ::epoll_wait(edges_.get(), &event, 1, 0);
    return {};
  }

  // The mapping keeps the socket open, so a filter now rejects every frame.
  void stop() override {
    (void)attach({{BPF_RET | BPF_K, 0, 0, 0}});
    edges_ = {};
    socket_ = {};
  }

 private:
  result<> attach(std::vector<sock_filter> program) {
    const sock_fprog whole{static_cast<unsigned short>(program.size()), program.data()};
    return set_option(socket_.get(), SOL_SOCKET, SO_ATTACH_FILTER, "SO_ATTACH_FILTER", whole);
  }

  result<> map_ring(const packet_port_options& options, const placement& memory) {
    constexpr std::size_t before_frame = 80;  // the slot's header, an address, and padding
    constexpr std::size_t cache_line = 64, least_block = std::size_t{128} << 10;
    const std::size_t slot = round_up(before_frame + options.max_frame_size, cache_line);
    const std::size_t block = std::max({least_block, page_size(), std::bit_ceil(slot)});
    slots_in_block_ = block / slot;
    const std::size_t blocks = round_up(options.ring_frames, slots_in_block_) / slots_in_block_;
    layout_ = {static_cast<unsigned>(block), static_cast<unsigned>(blocks),
               static_cast<unsigned>(slot), static_cast<unsigned>(blocks * slots_in_block_)};

    auto pages = mapping::anonymous(block * blocks);
    if (!pages) return pages.error();
    pages_ = std::move(*pages);
    // The kernel's own pages replace these, but this call reports a node that cannot be used.
    result<> outcome = memory.apply_to(pages_);
    if (outcome)
      outcome =
          set_option(socket_.get(), SOL_PACKET, PACKET_VERSION, "PACKET_VERSION", int{TPACKET_V2});
    if (!outcome) return outcome;
    const node_preference preferred(memory.wanted.numa_node.value_or(memory.device_node));
    if (auto made =
            set_option(socket_.get(), SOL_PACKET, PACKET_RX_RING, "PACKET_RX_RING", layout_);
        !made)
      return made;
    if (::mmap(pages_.bytes().data(), pages_.bytes().size(), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_FIXED, socket_.get(), 0) == MAP_FAILED) {
      return from_errno("mmap of the ring", errno);
    }
    return {};
  }

  // An edge-triggered set, because the socket stays readable while its newest frame is lent.
  result<> watch_edges() {
    edges_ = file_descriptor(::epoll_create1(EPOLL_CLOEXEC));
    epoll_event wanted{.events = EPOLLIN | EPOLLOUT | EPOLLET};
    if (!edges_ || ::epoll_ctl(edges_.get(), EPOLL_CTL_ADD, socket_.get(), &wanted) != 0) {
      return from_errno("epoll", errno);
    }
    return {};
  }

  tpacket2_hdr& slot_at(std::size_t index) const {
    const std::size_t offset = index / slots_in_block_ * layout_.tp_block_size +
                               index % slots_in_block_ * layout_.tp_frame_size;
    return *reinterpret_cast<tpacket2_hdr*>(pages_.bytes().data() + offset);
  }

  private_descriptor socket_;
  file_descriptor edges_;
  mapping pages_;
  tpacket_req layout_{};
  std::size_t slots_in_block_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace

result<std::unique_ptr<frame_queue>> open_socket_ring(const network_interface& where,
                                                      const steering& rule,
                                                      const packet_port_options& options) {
  auto made = std::make_unique<socket_ring>();
  if (auto opened = made->open(where, rule, options); !opened) return opened.error();
  return std::unique_ptr<frame_queue>(std::move(made));
}

}  // namespace cordma::detail
