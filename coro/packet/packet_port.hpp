#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/packet/frame_batch.hpp>
#include <cordma/coro/packet/packet_port_options.hpp>
#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/lib/ethernet/steering.hpp>

namespace cordma {
// The Ethernet frames on one interface that match a rule. While its reactor runs, it answers ARP
// for the rule's address, and announces that; on Asio, only while the reactor has work, such as a
// recv() that waits. Its operations are awaited on the reactor's thread; any thread may make the
// other calls, or destroy it, which ends its waiters with `cancelled`. It may outlive its reactor.
class packet_port {
 public:
  // Frames collect in the ring from here on.
  // Errors: access_denied without CAP_NET_RAW; no_device for an unknown interface, unreachable for
  // one that is down; unsupported, if it is not Ethernet or lacks the backend that was asked for;
  // invalid_argument; resource_limit.
  static result<packet_port> open(reactor& loop, std::string_view interface, packet_rule rule,
                                  packet_port_options options = {});

  packet_port() = default;
  packet_port(packet_port&&) noexcept = default;
  packet_port& operator=(packet_port other) noexcept;
  ~packet_port();

  // Waits for a frame, and gives those that are there, up to `most`. Cancelling loses none.
  // Errors: `closed` after close(); device_removed or device_error, after the frames that arrived.
  op<frame_batch> recv(std::size_t most = 64);

  // Sends a whole frame, from its Ethernet header on, as it is. The bytes must live until this
  // ends, which is when they are copied into the send queue. A cancelled send has sent nothing.
  // Errors: as recv(); message_too_large beyond the MTU; invalid_argument without a header; and
  // with AF_PACKET, unreachable while the interface is down, and resource_limit if its queue
  // dropped the frame.
  op<void> send(std::span<const std::byte> frame);

  packet_port_info info() const { return info_; }
  packet_port_stats stats() const;

  // Ends its waiters with `closed`, and gives up the address and what the queues still hold.
  // Batches stay valid.
  void close();

 private:
  detail::state_handle state_;
  packet_port_info info_;
};

}  // namespace cordma
