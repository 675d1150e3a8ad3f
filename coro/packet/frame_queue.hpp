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

// A ring of slots that something fills in order, and a way to send. `take`, `refill` and `stop`
// are called under one lock; `refill` from any thread, and all else on the strand.
class frame_queue : immovable {
 public:
  virtual ~frame_queue() = default;

  // Describes the filled slots from that one on, and gives their number. A frame that did not fit
  // has no bytes.
  virtual result<std::size_t> take(std::size_t first, std::span<ethernet_frame> frames) = 0;
  virtual void refill(slot_run slots) = 0;
  // Copies the frame. False if there is no room for it now.
  virtual result<bool> try_send(std::span<const std::byte> frame) = 0;
  virtual std::optional<std::uint64_t> dropped() = 0;

  // After `arm`, the first announces a frame, or room to send; any others announce faults.
  virtual std::vector<int> descriptors() const = 0;
  virtual result<> arm() = 0;
  virtual result<> clear_descriptors() = 0;

  // The last call. It gives up all but the ring's memory.
  virtual void stop() = 0;

  packet_port_info info;
};

// In the options, max_frame_size is not 0.
using frame_queue_opener = result<std::unique_ptr<frame_queue>>(const network_interface&,
                                                                const steering&,
                                                                const packet_port_options&);
frame_queue_opener open_socket_ring;
// `unsupported` if the interface has none.
frame_queue_opener open_raw_queue_pair;

}  // namespace cordma::detail
