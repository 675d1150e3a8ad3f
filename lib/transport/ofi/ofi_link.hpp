#pragma once

#include <memory>
#include <string>
#include <vector>

#include <cordma/lib/transport/exchange/exchange.hpp>
#include <cordma/lib/transport/exchange/vigil.hpp>
#include <cordma/lib/transport/ofi/note.hpp>
#include <cordma/lib/transport/ofi/wire.hpp>

namespace cordma::detail::ofi {

class ofi_incoming;

// An exchange on a wire. A request is finished once the peer has confirmed it.
class ofi_link final : public exchange, wire::user {
 public:
  ofi_link(station& home, const settings& wanted, memory pages, bool is_initiator);
  ~ofi_link() override { shut_down(); }

  // One of these begins the handshake.
  result<> connect(info_handle route, const settings& wanted);
  result<> accept(ofi_incoming& client);

  void post() override;
  void shut_down() override;

 private:
  result<> open_wire(fi_info& route);
  void describe(const fi_info& route, std::size_t connection_data_size);
  void probe();
  void on_room() override;
  void on_packet(std::span<const std::byte> packet) override;
  void on_end(const error& cause, std::span<const std::byte> data) override;
  bool on_tick() override;
  void on_refusal(const error& cause, std::span<const std::byte> data);

  station& home_;
  wire* wire_ = nullptr;
  vigil vigil_;
  periodic_timer keepalive_;
  std::uint64_t seemed_delivered_ = 0;  // the last request that did, at the last tick
  bool lacks_packets_ = false;
  // While it connects.
  info_handle route_;
  std::optional<std::vector<std::byte>> reason_;  // of a rejection, so far
};

}  // namespace cordma::detail::ofi
