#include <algorithm>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/domain_queues.hpp>
#include <cordma/lib/transport/ofi/ofi_acceptor.hpp>
#include <cordma/lib/transport/ofi/ofi_link.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {

ofi_link::ofi_link(domain_queues& queues, const settings& wanted, memory pages, bool is_initiator)
    : exchange(wanted, std::move(pages), is_initiator),
      queues_(queues),
      detector_(wanted.options.keepalive),
      keepalive_(queues.timers(), dead_peer_detector::interval_for(wanted.options.keepalive),
                 callback::to<&ofi_link::probe>(this)) {
  keepalive_.set_running(wanted.options.keepalive.count() != 0);
}

result<> ofi_link::open_endpoint(fi_info& route) {
  endpoint_ = &queues_.add(*this);
  if (auto got = endpoint_->get_memory(route); !got) return got;
  return endpoint_->open(route);
}

void ofi_link::describe(const fi_info& route, std::size_t connection_data_size) {
  traits_.transport = scheme_of(route);
  traits_.info.device = route.domain_attr->name;
  traits_.info.max_private_data =
      std::min(max_connect_data, connection_data_size - connect_data::hello_header);
  traits_.peer_address = text(traits_.transport, "://", peer_of(route).to_string());
}

result<> ofi_link::connect(info_handle route, const settings& wanted) {
  route_ = std::move(route);
  result<> outcome = open_endpoint(*route_);
  if (outcome) outcome = endpoint_->prepare();
  const auto room = outcome ? endpoint_->connection_data_size() : outcome.error();
  if (!room) return room.error();
  describe(*route_, *room);
  if (auto fits = check_private_data(wanted, traits_.info.max_private_data); !fits) return fits;
  return endpoint_->connect(*route_,
                            connect_data{connect_data::type::hello, wanted.private_data}.write());
}

result<> ofi_link::accept(ofi_incoming& client) {
  describe(client.route(), client.connection_data_size());
  traits_.peer_private_data.assign(client.private_data().begin(), client.private_data().end());
  return client.answer([&](fi_info& route) { return open_endpoint(route); },
                       [&] {
                         const result<> prepared = endpoint_->prepare();
                         return prepared ? endpoint_->accept() : prepared;
                       });
}

void ofi_link::post() {
  while (endpoint_ != nullptr && has_output()) {
    const std::span<std::byte> room = endpoint_->free_packet();
    lacks_packets_ = room.empty();
    if (lacks_packets_) return;
    endpoint_->send(compose(room));
    ++counters.posts;
    if (endpoint_->socket() && last_unconfirmed() != 0) queues_.start_ticking();
  }
}

// Finishes sends that the peer's kernel has acknowledged, so that flush and close need not wait for
// a peer whose reactor is not running. It takes two ticks, since the provider may still have held
// data at the first. They need not be in a row, or a keepalive before every other tick would
// prevent them.
bool ofi_link::on_tick() {
  if (!endpoint_->socket() || last_unconfirmed() == 0) return false;
  if (endpoint_->seems_delivered()) {
    record_delivery(seemed_delivered_);
    seemed_delivered_ = last_unconfirmed();
  }
  return last_unconfirmed() != 0;
}

// A provider without sockets detects a dead peer by itself, and fails the packet.
void ofi_link::probe() {
  if (endpoint_ == nullptr || !established_) return;
  const auto state = endpoint_->socket() ? endpoint_->socket()->state() : std::nullopt;
  if (state && detector_.is_lost(*state)) {
    fail({errc::peer_lost, text("the peer's host has not answered for ", state->silence.count(),
                                " ms; the link is cut, or keepalive is too short for it")});
  }
  force_packet();
  post();
}

void ofi_link::shut_down() {
  keepalive_.set_running(false);
  buffered_endpoint* const last = std::exchange(endpoint_, nullptr);
  if (last == nullptr) return;
  if (!established_ || has_peer_disconnected() || fault_ == errc::peer_lost)
    return queues_.erase(*last);
  last->disconnect(compose_disconnect(last->last_packet()));
}

// The layer above posts only for an established link, so the handshake posts here.
void ofi_link::on_room() {
  if (!established_) {
    if (endpoint_->socket()) endpoint_->socket()->make_room_for(window() + packet_size);
    return post();
  }
  if (std::exchange(lacks_packets_, false)) notify();
}

void ofi_link::on_packet(std::span<const std::byte> packet) {
  ++counters.completions;
  take(packet);
  established_ ? route_.reset() : post();
}

void ofi_link::on_end(const error& cause, std::span<const std::byte> data) {
  endpoint_ = nullptr;
  route_ ? on_refusal(cause, data) : fail(cause);
}

// A cordma listener always sends connection data with a rejection, so no data means no listener.
void ofi_link::on_refusal(const error& cause, std::span<const std::byte> data) {
  const auto parsed = connect_data::read(data);
  const bool adds_to_reason =
      parsed && parsed->kind == connect_data::type::rejection &&
      (!reason_ || reason_->size() + parsed->data.size() <= max_reject_data);
  if (adds_to_reason) {
    if (!reason_) reason_.emplace();
    reason_->insert(reason_->end(), parsed->data.begin(), parsed->data.end());
    const connect_data continuation{
        connect_data::type::continuation, {}, parsed->ticket, parsed->rest};
    const library_call meanwhile;
    if (parsed->rest != 0 && !parsed->data.empty() && open_endpoint(*route_) &&
        endpoint_->prepare() && endpoint_->connect(*route_, continuation.write())) {
      return;
    }
  }
  if (reason_) return fail(rejection("the listener said no", *reason_));
  if (!parsed && connect_data::has_magic(data)) return fail(parsed.error());
  const bool hung_up = cause == errc::closed || cause == errc::device_error;
  fail(hung_up ? error(errc::refused, text("what listens there closed without an answer; ",
                                           error_access::detail(cause)))
               : cause);
}

}  // namespace cordma::detail::ofi
