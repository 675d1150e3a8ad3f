#include <array>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/tcp/stream_link.hpp>

namespace cordma::detail::tcp {

result<> stream_link::connect(std::string_view scheme, const socket_address& peer,
                              const settings& wanted) {
  if (auto fits = check_private_data(wanted, max_connect_data); !fits) return fits;
  may_be_deferred_ = wanted.fallback.condition != fallback_condition::none;
  traits_.transport = scheme;
  traits_.peer_address = text(scheme, "://", peer.to_string());
  auto socket = tcp_socket::connect(peer, wanted.source);
  auto fabric_data = socket ? prepare(*socket) : socket.error();
  if (!fabric_data) return fabric_data.error();
  traits_.local_address = text(scheme, "://", socket->local_address().to_string());
  return attach(std::move(*socket), wanted,
                {handshake_message::type::request, std::string(scheme), wanted.private_data,
                 std::move(*fabric_data), wanted.fallback});
}

result<> stream_link::accept(std::string_view scheme, tcp_incoming& client,
                             const settings& wanted) {
  traits_.transport = scheme;
  traits_.peer_address = text(scheme, "://", client.address.to_string());
  traits_.local_address = text(scheme, "://", client.socket.local_address().to_string());
  traits_.peer_private_data = client.request.private_data;
  if (auto fits = check_private_data(wanted, max_accept_data); !fits) return fits;
  auto fabric_data = prepare(client.socket);
  if (!fabric_data) return fabric_data.error();
  if (auto met = meet_peer(client.socket, client.request.fabric_data); !met) return met;
  return attach(
      std::move(client.socket), wanted,
      {.kind = handshake_message::type::acceptance, .fabric_data = std::move(*fabric_data)});
}

result<> stream_link::attach(tcp_socket socket, const settings& wanted,
                             const handshake_message& first) {
  const auto added = streams_.add(std::move(socket), wanted.options.keepalive, *this);
  if (!added) return added.error();
  stream_ = *added;
  stream_->send(first.encode());
  return {};
}

void stream_link::on_bytes(std::span<const std::byte> bytes) {
  if (is_set(fault_)) return;
  if (awaits_answer_) [[unlikely]] {
    const auto answer = answer_.next(bytes);
    if (answer && !*answer) return;
    if (const result<> taken = answer ? take_answer(**answer) : answer.error(); !taken) {
      return fail(taken.error());
    }
    awaits_answer_ = false;
    begin_hello();
    post();
  }
  on_records(bytes);
}

result<> stream_link::take_answer(const handshake_message& answer) {
  switch (answer.kind) {
    case handshake_message::type::acceptance:
      return meet_peer(stream_->socket(), answer.fabric_data);
    case handshake_message::type::rejection:
      return rejection("the listener said no", answer.private_data);
    case handshake_message::type::deferral:
      traits_.was_deferred = may_be_deferred_;
      return error(errc::refused, "the listener expects this client on RDMA");
    case handshake_message::type::mismatch:
      if (!answer.scheme.empty()) {
        return error(errc::refused, text("the listener there is for ", answer.scheme, "://"));
      }
      return error(errc::refused,
                   text("the listener there does not serve ", traits_.transport,
                        "://; see its add_libfabric and context_options::transports"));
    default:  // TCP can connect a socket to itself, if nobody listens on the port that it picks.
      return error(errc::refused, "nobody listens there");
  }
}

void stream_link::on_end(const error& cause) {
  if (!awaits_answer_ || cause != errc::closed) return fail(cause);
  fail({errc::refused,
        "what listens there closed without an answer; it has ended, is another program, or is "
        "ofi+tcp of cordma 0.1, which must be upgraded"});
}

void stream_link::close_stream() {
  stream* const last = std::exchange(stream_, nullptr);
  if (last == nullptr) return;
  if (!established_ || has_peer_disconnected()) return last->close();
  std::array<std::byte, wire::record::long_head> room;
  wire::record_writer out(room);
  compose_disconnect(out);
  last->send(std::span(room).first(out.size()));
  last->close_gracefully();
}

}  // namespace cordma::detail::tcp
