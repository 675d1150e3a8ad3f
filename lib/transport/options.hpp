// The public structs that pass through the transport seam.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct ibv_qp;
struct rdma_cm_id;

namespace cordma {

// Trivially destructible, as GCC 12 frees an options struct twice in `co_await f({...})` otherwise.
// The call that takes it copies what the two views point at.
struct connection_options {
  // The size of each receive, and the most that this side sends. Give both sides the same.
  std::size_t max_message_size = 8192;
  std::uint32_t send_depth = 128;
  // With 0, nothing is pre-posted, and recv(slice) posts the caller's memory.
  std::uint32_t recv_depth = 32;
  std::span<const std::byte> private_data = {};
  std::chrono::milliseconds connect_timeout{5000};
  std::chrono::milliseconds close_timeout{5000};
  // How long a cancelled operation that a device has may take before the connection is aborted.
  std::chrono::milliseconds cancel_grace{1000};
  std::chrono::milliseconds keepalive{5000};  // 0: off
  std::string_view source_address = {};       // an IP address, which picks the local device
  // Unless 0: on verbs, receive into one pool of this many bytes, which serves all the context's
  // connections on a device that have the same value and max_message_size. recv_depth then limits
  // only the leases. A peer that floods a reader which has stopped is not held back, but ends the
  // connection with resource_limit. On other transports it changes nothing.
  std::size_t shared_receive_memory = 0;
  // On verbs, the byte for the IP header: DSCP times 4, plus ECN. By default it is the port's. On
  // RoCE the client's serves both directions.
  std::optional<std::uint8_t> traffic_class = {};
  // On InfiniBand and RoCE, how long to wait for an acknowledgement before a packet is sent again;
  // after seven tries the peer is lost. It is rounded up to 4.096 us times a power of two. With 0,
  // it is the fabric's own.
  std::chrono::microseconds ack_timeout{0};
};

struct exposure_options {
  // The region's address is 0, and so tells the peer nothing about this process's memory.
  bool from_zero = false;
};

struct connection_info {
  std::string device;
  int numa_node;  // -1 if unknown
  // A send of more than max_gather slices is copied. max_private_data is what connect() takes.
  std::size_t max_inline, max_gather, max_private_data, read_depth;
  bool has_immediates, has_atomics, has_memory_windows;
  // The longest message that this side may send. Off verbs it is the lesser of the two sides'.
  std::size_t max_message_size = 0;
  bool has_invalidation = true;  // for send_op::with_invalidate
};

// Null on other transports, and once the connection has ended. Query and tune through them, but
// post nothing and destroy nothing.
struct native_handles {
  ibv_qp* queue_pair = nullptr;
  rdma_cm_id* id = nullptr;
};

}  // namespace cordma
