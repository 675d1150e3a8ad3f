// The seam between a packet port and its two backends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <cordma/coro/packet/frame_batch.hpp>
#include <cordma/coro/packet/interface.hpp>
#include <cordma/coro/packet/packet_port_options.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma::detail {

// A receive ring whose slots the adapter or the kernel fills in order, and a way to send. `take`,
// `refill` and `stop` are called under one lock. Any thread may call `refill`; everything else runs
// on the strand.
class frame_queue : immovable {
 public:
  virtual ~frame_queue() = default;

  // Describes the filled slots from `first` on, and returns their number. A frame that did not fit
  // has no bytes.
  virtual result<std::size_t> take(std::size_t first, std::span<ethernet_frame> frames) = 0;
  virtual void refill(slot_run slots) = 0;
  // Copies the frame. False if there is no room for it now.
  virtual result<bool> try_send(std::span<const std::byte> frame) = 0;
  virtual std::optional<std::uint64_t> dropped() = 0;

  // After `arm`, the first descriptor signals a frame or room to send. Any others signal faults.
  virtual std::vector<int> descriptors() const = 0;
  virtual result<> arm() = 0;
  virtual result<> clear_descriptors() = 0;

  // The last call. It releases everything except the ring's memory.
  virtual void stop() = 0;

  packet_port_info info;
};

// The caller has replaced a max_frame_size of 0 with the real size.
using frame_queue_opener = result<std::unique_ptr<frame_queue>>(const network_interface&,
                                                                const steering&,
                                                                const packet_port_options&);
frame_queue_opener open_socket_ring;
// Fails with `unsupported` if no adapter behind the interface offers raw packet queue pairs.
frame_queue_opener open_raw_queue_pair;

}  // namespace cordma::detail
