#pragma once

#include <vector>

#include <cordma/lib/transport/exchange/dead_peer_detector.hpp>
#include <cordma/lib/transport/exchange/exchange.hpp>
#include <cordma/lib/transport/ofi/buffered_endpoint.hpp>
#include <cordma/lib/transport/ofi/connect_data.hpp>

namespace cordma::detail::ofi {

class ofi_incoming;

// One libfabric connection: the exchange protocol on a buffered_endpoint. A request is finished
// once the peer has confirmed it.
class ofi_link final : public exchange, buffered_endpoint::user {
 public:
  ofi_link(domain_queues& queues, const settings& wanted, memory pages, bool is_initiator);
  ~ofi_link() override { shut_down(); }

  // One of these begins the handshake.
  result<> connect(info_handle route, const settings& wanted);
  result<> accept(ofi_incoming& client);

  void post() override;
  void shut_down() override;

 private:
  result<> open_endpoint(fi_info& route);
  void describe(const fi_info& route, std::size_t connection_data_size);
  void probe();
  void on_room() override;
  void on_packet(std::span<const std::byte> packet) override;
  void on_end(const error& cause, std::span<const std::byte> data) override;
  bool on_tick() override;
  void on_refusal(const error& cause, std::span<const std::byte> data);

  domain_queues& queues_;
  buffered_endpoint* endpoint_ = nullptr;
  dead_peer_detector detector_;
  periodic_timer keepalive_;
  std::uint64_t seemed_delivered_ = 0;  // the last request that seemed delivered at an earlier tick
  bool lacks_packets_ = false;
  // These two are used only while it connects.
  info_handle route_;
  std::optional<std::vector<std::byte>> reason_;  // of a rejection, so far
};

}  // namespace cordma::detail::ofi
