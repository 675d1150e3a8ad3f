// The options, description and counters of a packet_port.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace cordma {

enum class packet_backend { raw_queue_pair, af_packet };
std::string to_string(packet_backend backend);

struct packet_port_options {
  // By default a raw packet queue pair where the adapter has them, and otherwise AF_PACKET.
  std::optional<packet_backend> backend = {};
  std::size_t ring_frames = 4096;  // packet_port_info reports the size that was granted
  // Of a received frame, with its Ethernet header. 0: the interface's MTU, plus 18.
  std::size_t max_frame_size = 0;
  // The node for the ring, as long as it has free memory. By default, or with -1, it is the
  // adapter's node, if that is known.
  std::optional<int> numa_node = {};
  bool answer_arp = true;                               // also enables announcements
  std::chrono::milliseconds announce_interval{10'000};  // 0: never
  std::chrono::microseconds spin{50};                   // how long to poll before sleeping
};

struct packet_port_info {
  packet_backend backend = packet_backend::af_packet;
  std::string description;  // for people: the backend, and why it is that one
  std::string mac;          // of the rule
  std::size_t ring_frames = 0;
  std::size_t max_frame_size = 0;
  int numa_node = -1;  // that the ring prefers; -1 if none
};

// A frame that matches the rule counts as one of the first four, once it has left the ring.
struct packet_port_stats {
  std::uint64_t received = 0;
  // Frames lost for lack of room in the ring. With a raw queue pair this counts the adapter's whole
  // port, and is empty if the adapter keeps no such counter.
  std::optional<std::uint64_t> dropped;
  std::uint64_t truncated = 0;  // longer than max_frame_size, or shorter than its headers say
  std::uint64_t malformed = 0;  // in a header that the rule looks at; or a fragment of a datagram
  std::uint64_t sent = 0;
  std::uint64_t arp_answers = 0;
  std::uint64_t arp_announcements = 0;
};

}  // namespace cordma
