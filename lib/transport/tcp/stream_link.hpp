#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <cordma/lib/transport/exchange/exchange.hpp>
#include <cordma/lib/transport/tcp/handshake.hpp>
#include <cordma/lib/transport/tcp/stream_set.hpp>
#include <cordma/lib/transport/tcp/tcp_acceptor.hpp>

namespace cordma::detail::tcp {

// A link that begins with a handshake on a TCP socket, and ends with that socket. A derived class
// carries the records in between.
class stream_link : public wire::exchange, protected stream::user {
 public:
  ~stream_link() override { close_stream(); }

  // One of these begins the handshake. The scheme's text must live for ever.
  result<> connect(std::string_view scheme, const socket_address& peer, const settings& wanted);
  result<> accept(std::string_view scheme, tcp_incoming& client, const settings& wanted);

  void shut_down() override { close_stream(); }

 protected:
  stream_link(stream_set& streams, const settings& wanted, bool is_initiator)
      : exchange(wanted, streams.cache(), is_initiator),
        streams_(streams),
        awaits_answer_(is_initiator) {}

  // Called once each, in this order. The first gives this side's `fabric_data`, and the second
  // takes the peer's.
  virtual result<std::vector<std::byte>> prepare(const tcp_socket& socket) = 0;
  virtual result<> meet_peer(const tcp_socket& socket, std::span<const std::byte> fabric_data) = 0;
  // What the socket brings after the handshake.
  virtual void on_records(std::span<const std::byte> bytes) = 0;

  void on_end(const error& cause) override;

  stream_set& streams_;
  stream* stream_ = nullptr;  // until it is shut down

 private:
  result<> attach(tcp_socket socket, const settings& wanted, const handshake_message& first);
  void on_bytes(std::span<const std::byte> bytes) final;
  result<> take_answer(const handshake_message& answer);
  void close_stream();

  handshake_reader answer_;
  bool awaits_answer_;
  bool may_be_deferred_ = false;
};

}  // namespace cordma::detail::tcp
