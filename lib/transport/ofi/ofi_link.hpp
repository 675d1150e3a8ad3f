#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/base/random.hpp>
#include <cordma/lib/transport/ofi/endpoint_set.hpp>
#include <cordma/lib/transport/ofi/packet_sorter.hpp>
#include <cordma/lib/transport/ofi/wake_up_schedule.hpp>
#include <cordma/lib/transport/tcp/stream_link.hpp>

namespace cordma::detail::ofi {

// One connection whose records travel in libfabric messages. Its socket carries the handshake, the
// wake-ups and the disconnect, and tells when the peer dies.
class ofi_link final : public tcp::stream_link, rdm_endpoint::user {
 public:
  ofi_link(tcp::stream_set& streams, endpoint_set& endpoints, const settings& wanted,
           bool is_initiator)
      : stream_link(streams, wanted, is_initiator), endpoints_(endpoints) {}
  ~ofi_link() override { shut_down(); }

  void post() override;
  void shut_down() override;

 private:
  // The socket and the provider can overtake each other. So an end waits a little, for the packets
  // before it or for a better cause.
  struct pending_end {
    error cause;
    bool is_from_socket = false;
    int ticks = 0;
  };

  result<std::vector<std::byte>> prepare(const tcp::tcp_socket& socket) override;
  result<> meet_peer(const tcp::tcp_socket& socket,
                     std::span<const std::byte> fabric_data) override;
  void on_records(std::span<const std::byte> bytes) override;
  void on_end(const error& cause) override;

  void on_packet(std::span<const std::byte> bytes) override;
  void on_sent() override;
  void on_failure(const error& cause) override;
  bool on_tick(time_point now) override;
  void send_held_packet() override;

  void send_packet(packet& filled);
  void wake_peer();
  void end_now();

  endpoint_set& endpoints_;
  rdm_endpoint* endpoint_ = nullptr;  // until it is shut down
  // A packet for this link starts with both. The secret keeps out the endpoint's other peers.
  std::uint64_t id_ = 0, secret_ = random_word();
  std::uint64_t peer_id_ = 0, peer_secret_ = 0;
  std::optional<fi_addr_t> peer_;
  packet* held_ = nullptr;
  std::size_t sending_ = 0;
  bool lacks_room_ = false;
  packet_sorter sorter_;
  wake_up_schedule wake_ups_;
  wire::record_reader socket_reader_;
  std::optional<wire::record> disconnect_;
  std::array<std::byte, wire::record::word> disconnect_bytes_;
  std::optional<pending_end> end_;
};

}  // namespace cordma::detail::ofi
