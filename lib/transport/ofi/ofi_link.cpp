#include <algorithm>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/ofi_acceptor.hpp>
#include <cordma/lib/transport/ofi/ofi_link.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>
#include <cordma/lib/transport/ofi/station.hpp>

namespace cordma::detail::ofi {

ofi_link::ofi_link(station& home, const settings& wanted, memory pages, bool is_initiator)
    : exchange(wanted, std::move(pages), is_initiator),
      home_(home),
      vigil_(wanted.options.keepalive),
      keepalive_(home.timers(), vigil::interval_for(wanted.options.keepalive),
                 callback::to<&ofi_link::probe>(this)) {
  keepalive_.set_running(wanted.options.keepalive.count() != 0);
}

result<> ofi_link::open_wire(fi_info& route) {
  wire_ = &home_.add(*this);
  if (auto got = wire_->get_memory(route); !got) return got;
  return wire_->open(route);
}

void ofi_link::describe(const fi_info& route, std::size_t connection_data_size) {
  traits_.transport = scheme_of(route);
  traits_.info.device = route.domain_attr->name;
  traits_.info.max_private_data =
      std::min(max_connect_data, connection_data_size - note::hello_header);
  traits_.peer_address = text(traits_.transport, "://", peer_of(route).to_string());
}

result<> ofi_link::connect(info_handle route, const settings& wanted) {
  route_ = std::move(route);
  result<> outcome = open_wire(*route_);
  if (outcome) outcome = wire_->prepare();
  const auto room = outcome ? wire_->connection_data_size() : outcome.error();
  if (!room) return room.error();
  describe(*route_, *room);
  if (auto fits = check_private_data(wanted, traits_.info.max_private_data); !fits) return fits;
  return wire_->connect(*route_, note{note::word::hello, wanted.private_data}.write());
}

result<> ofi_link::accept(ofi_incoming& client) {
  describe(client.route(), client.connection_data_size());
  traits_.peer_private_data.assign(client.private_data().begin(), client.private_data().end());
  return client.answer([&](fi_info& route) { return open_wire(route); },
                       [&] {
                         const result<> prepared = wire_->prepare();
                         return prepared ? wire_->accept() : prepared;
                       });
}

void ofi_link::post() {
  while (wire_ != nullptr && has_something_to_say()) {
    const std::span<std::byte> room = wire_->free_packet();
    lacks_packets_ = room.empty();
    if (lacks_packets_) return;
    wire_->send(compose(room));
    ++counters.posts;
    if (wire_->socket() && last_unconfirmed() != 0) wire_->ask_for_ticks();
  }
}

// So that flush and close need not wait for a peer whose reactor is not running. By the second
// tick, the provider has written what it may have held at the first.
bool ofi_link::on_tick() {
  if (!wire_->socket() || last_unconfirmed() == 0) return false;
  const bool seems_so = wire_->seems_delivered();
  if (seems_so) note_held_by_peer(seemed_delivered_);
  seemed_delivered_ = seems_so ? last_unconfirmed() : 0;
  return last_unconfirmed() != 0;
}

// A provider without sockets fails the packet by itself.
void ofi_link::probe() {
  if (wire_ == nullptr || !established_) return;
  const auto state = wire_->socket() ? wire_->socket()->state() : std::nullopt;
  if (state && vigil_.is_lost({state->silence, state->awaits_answer})) {
    fail({errc::peer_lost, text("the peer's host has not answered for ", state->silence.count(),
                                " ms; the link is cut, or keepalive is too short for it")});
  }
  insist_on_a_packet();
  post();
}

void ofi_link::shut_down() {
  keepalive_.set_running(false);
  wire* const last = std::exchange(wire_, nullptr);
  if (last == nullptr) return;
  if (!established_ || has_heard_goodbye() || fault_ == errc::peer_lost) return last->close();
  last->leave(compose_goodbye(last->last_packet()));
}

// Nothing above posts for a link that is not established.
void ofi_link::on_room() {
  if (!established_) {
    if (wire_->socket()) wire_->socket()->make_room_for(window() + packet_size);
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
  wire_ = nullptr;
  route_ ? on_refusal(cause, data) : fail(cause);
}

// A listener of ours always says something, so silence means that there is none.
void ofi_link::on_refusal(const error& cause, std::span<const std::byte> data) {
  const auto said = note::read(data);
  const bool adds_to_reason = said && said->says == note::word::rejection &&
                              (!reason_ || reason_->size() + said->data.size() <= max_reject_data);
  if (adds_to_reason) {
    if (!reason_) reason_.emplace();
    reason_->insert(reason_->end(), said->data.begin(), said->data.end());
    const note question{note::word::question, {}, said->ticket, said->rest};
    if (said->rest != 0 && !said->data.empty() && open_wire(*route_) && wire_->prepare() &&
        wire_->connect(*route_, question.write())) {
      return;
    }
  }
  if (reason_) return fail(rejection("the listener said no", *reason_));
  if (!said && note::is_meant(data)) return fail(said.error());
  const bool hung_up = cause == errc::closed || cause == errc::device_error;
  fail(hung_up ? error(errc::refused, text("what listens there closed without an answer; ",
                                           error_access::detail(cause)))
               : cause);
}

}  // namespace cordma::detail::ofi
