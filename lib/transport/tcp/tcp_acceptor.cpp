#include <algorithm>
#include <array>
#include <cerrno>
#include <iterator>

#include <cordma/lib/transport/tcp/tcp_acceptor.hpp>

namespace cordma::detail::tcp {
namespace {

constexpr int most_accepted_in_a_turn = 64;

}  // namespace

void tcp_incoming::reject(std::span<const std::byte> reason) {
  reason = reason.first(std::min(reason.size(), max_reject_data));
  turn_away(
      {.kind = handshake_message::type::rejection, .private_data = {reason.begin(), reason.end()}});
}

// A new socket has room for it.
void tcp_incoming::turn_away(const handshake_message& answer) {
  if (const tcp_socket leaving = std::move(socket)) leaving.send(answer.encode());
}

result<std::unique_ptr<acceptor>> tcp_acceptor::open(socket_set& sockets,
                                                     const transport_list& transports,
                                                     const endpoint& local,
                                                     const settings& wanted) {
  if (auto fits = check_private_data(wanted, max_accept_data); !fits) return fits.error();
  auto socket = tcp_socket::listen(local.ip, backlog, wanted.options.connect_timeout);
  if (!socket) return socket.error();
  std::unique_ptr<tcp_acceptor> made(new tcp_acceptor(sockets, transports));
  made->socket_ = std::move(*socket);
  auto watch = sockets.watch_once(made->socket_.descriptor(),
                                  callback::to<&tcp_acceptor::on_callers>(made.get()));
  if (!watch) return watch.error();
  made->watch_ = std::move(*watch);
  made->local_ = local;
  made->local_.ip = local.ip.with_port(made->socket_.local_address().port());
  return std::unique_ptr<acceptor>(std::move(made));
}

// Short of descriptors or memory, it leaves its clients to the kernel for a while. Any other error
// is that of one client.
void tcp_acceptor::on_callers() {
  for (int left = most_accepted_in_a_turn; left != 0; --left) {
    tcp_socket accepted = socket_.accept();
    if (accepted) {
      if (callers_.size() == most_unfinished) callers_.pop_front();
      callers_.push_back({this, clock::now() + longest_request, std::move(accepted)});
      read_request(callers_.back().self = std::prev(callers_.end()));
    } else if (errno == EAGAIN) {
      break;
    } else if (errno != ECONNABORTED && errno != EINTR) {
      return sockets_.timers().set_after(next_attempt_, tick_period);
    }
  }
  sockets_.watch_again(watch_, false);
}

// A client sends nothing behind its request until it has the answer.
void tcp_acceptor::read_request(std::list<caller>::iterator from) {
  std::array<std::byte, 1024> room;
  const ssize_t count = from->socket.receive(room);
  const bool has_left = count == 0 || (count < 0 && errno != EAGAIN);
  std::span<const std::byte> bytes(room.data(), std::max<ssize_t>(count, 0));
  auto request = from->reader.next(bytes);
  if (request && !*request && !has_left) {
    if (!next_deadline_.is_set()) sockets_.timers().set(next_deadline_, from->deadline);
    if (from->watch) return;
    auto watch =
        sockets_.watch(from->socket.descriptor(), callback::to<&caller::on_readable>(&*from));
    if (watch) return void(from->watch = std::move(*watch));
  }
  from->watch.reset();
  tcp_socket socket = std::move(from->socket);
  if (!request) socket.send(from->reader.refusal());
  callers_.erase(from);
  if (request && !*request) return;  // It has left, as a probe of the port does.
  const bool is_request =
      request && (*request)->kind == handshake_message::type::request && bytes.empty();
  auto client = std::make_unique<tcp_incoming>();
  client->request.scheme = is_request ? (*request)->scheme : "tcp";
  client->address = socket.peer_address();
  client->peer_address = text(client->scheme(), "://", client->address.to_string());
  client->local_address = text(client->scheme(), "://", socket.local_address().to_string());
  if (!is_request) return report_refusal(*client, request ? errc::protocol_error : request.error());
  client->socket = std::move(socket);
  client->request = std::move(**request);
  admit(std::move(client));
}

void tcp_acceptor::admit(std::unique_ptr<tcp_incoming> client) {
  const handshake_message& request = client->request;
  if (!serves(request.scheme)) {
    report_refusal(*client, {errc::unsupported, "the listener does not serve its transport"});
    return client->turn_away({handshake_message::type::mismatch, local_.scheme});
  }
  const auto expects_it = [&](transport* each) {
    return each->expects_client(client->socket.local_address(), client->address, request.fallback);
  };
  if (request.fallback.condition != fallback_condition::none &&
      std::ranges::any_of(transports_.all(), expects_it)) {
    return client->turn_away({handshake_message::type::deferral});
  }
  offer(std::move(client));
}

// A client with a plain address comes as `tcp`, and ofi+tcp:// is a listener for it.
bool tcp_acceptor::serves(std::string_view scheme) const {
  if (!local_.scheme.empty()) {
    return scheme == local_.scheme || (scheme == "tcp" && local_.scheme == "ofi+tcp");
  }
  return transports_.allows(scheme) && std::ranges::any_of(transports_.all(), [&](transport* each) {
           return each->takes_tcp_client(scheme);
         });
}

void tcp_acceptor::drop_late_callers() {
  while (!callers_.empty() && callers_.front().deadline <= clock::now()) callers_.pop_front();
  if (!callers_.empty()) sockets_.timers().set(next_deadline_, callers_.front().deadline);
}

}  // namespace cordma::detail::tcp
