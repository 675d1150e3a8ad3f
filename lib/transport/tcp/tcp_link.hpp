#pragma once

#include <cordma/lib/transport/tcp/stream_link.hpp>

namespace cordma::detail::tcp {

// One TCP connection, whose socket carries all records. A request is finished once the peer has
// confirmed it, and a send also once the peer's kernel has it.
class tcp_link final : public stream_link {
 public:
  tcp_link(stream_set& streams, const settings& wanted, bool is_initiator);

  void post() override;

 private:
  result<std::vector<std::byte>> prepare(const tcp_socket&) override { return {}; }
  result<> meet_peer(const tcp_socket& socket, std::span<const std::byte>) override;
  std::span<std::byte> place_for_bytes() override { return place_for_input(); }
  void on_records(std::span<const std::byte> bytes) override;
  void on_room() override { established_ ? notify() : post(); }
  void on_delivery() override;

  std::size_t window_;  // the bytes of all the messages that the peer may send ahead
};

}  // namespace cordma::detail::tcp
