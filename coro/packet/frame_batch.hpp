#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <cordma/lib/ethernet/ring_ledger.hpp>
#include <cordma/lib/ethernet/udp_view.hpp>

namespace cordma {
namespace detail {
class frame_ring;
}

// A received frame, which is valid while its batch lives.
struct ethernet_frame {
  // There always is one if the port's rule has a UDP port.
  std::optional<udp_view> udp() const { return udp_view::from_frame(bytes); }

  std::span<const std::byte> bytes;  // from the Ethernet header on, without the checksum
  // When the kernel got it; with a raw queue pair, when it left the ring.
  std::chrono::system_clock::time_point time;
};

// A lease on some frames in a port's ring, in the order of their arrival. Any thread may drop it,
// and it may outlive its port and its reactor. The ring fills in order, so frames are dropped once
// it has come round to a batch that is still held.
class frame_batch {
 public:
  frame_batch() = default;
  frame_batch(frame_batch&& other) noexcept { swap(other); }
  frame_batch& operator=(frame_batch other) noexcept {
    swap(other);
    return *this;
  }
  ~frame_batch();

  const ethernet_frame* begin() const { return frames_.data(); }
  const ethernet_frame* end() const { return begin() + size(); }
  std::size_t size() const { return frames_.size(); }
  bool empty() const { return frames_.empty(); }
  const ethernet_frame& operator[](std::size_t index) const { return frames_[index]; }

 private:
  friend detail::frame_ring;

  void swap(frame_batch& other) noexcept {
    ring_.swap(other.ring_);
    std::swap(slots_, other.slots_);
    std::swap(frames_, other.frames_);
  }

  std::shared_ptr<detail::frame_ring> ring_;
  detail::slot_run slots_;
  std::span<const ethernet_frame> frames_;
};

}  // namespace cordma
