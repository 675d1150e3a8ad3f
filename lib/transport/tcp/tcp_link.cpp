#include <array>

#include <cordma/lib/transport/tcp/tcp_link.hpp>

namespace cordma::detail::tcp {
namespace {

constexpr int most_sends_in_a_turn = 4;

}  // namespace

tcp_link::tcp_link(stream_set& streams, const settings& wanted, bool is_initiator)
    : stream_link(streams, wanted, is_initiator),
      window_((wanted.options.recv_depth + 1) *
              (wanted.options.max_message_size + wire::record::long_head)) {
  traits_.info.device = "TCP socket";
}

// So a peer can close while this process is stopped.
result<> tcp_link::meet_peer(const tcp_socket& socket, std::span<const std::byte>) {
  socket.make_room_for(window_);
  return {};
}

void tcp_link::post() {
  for (int sends = 0; stream_ != nullptr && stream_->has_room() && has_output(); ++sends) {
    if (sends == most_sends_in_a_turn) return notify();
    std::array<iovec, wire::record_writer::pieces_for(stream_set::output_size)> pieces;
    wire::record_writer out(streams_.output(), pieces);
    compose(out);
    stream_->send(out.finish_pieces());
    ++counters.posts;
  }
}

// The layer above posts only for an established link, so the handshake posts here.
void tcp_link::on_records(std::span<const std::byte> bytes) {
  ++counters.completions;
  take(bytes);
  if (!established_) post();
}

void tcp_link::on_delivery() {
  if (!is_set(fault_)) record_delivery();
}

}  // namespace cordma::detail::tcp
