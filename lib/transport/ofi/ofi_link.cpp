#include <algorithm>
#include <utility>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/ofi/ofi_link.hpp>

namespace cordma::detail::ofi {
namespace {

// Of a packet. The handshake's `fabric_data` starts with the first two, and goes on with a name.
enum packet_field : std::size_t { id_at = 0, secret_at = 8, number_at = 16, records_at = 24 };

constexpr std::size_t most_sending = 8;
constexpr int most_ticks_before_an_end = 10;

}  // namespace

result<std::vector<std::byte>> ofi_link::prepare(const tcp::tcp_socket& socket) {
  const auto found = endpoints_.find(traits_.transport, socket.local_address());
  if (!found) return found.error();
  endpoint_ = *found;
  id_ = endpoint_->join(*this);
  traits_.info.device = endpoint_->device();
  std::vector<std::byte> data(number_at + endpoint_->name().size());
  store_little(&data[id_at], id_);
  store_little(&data[secret_at], secret_);
  copy_bytes(endpoint_->name(), data.data() + number_at);
  return data;
}

result<> ofi_link::meet_peer(const tcp::tcp_socket& socket,
                             std::span<const std::byte> fabric_data) {
  if (fabric_data.size() < number_at) return wire::bad_record("it gave no libfabric address");
  const socket_address host = socket.peer_address();
  if (host.family() == AF_UNSPEC) return error(errc::closed, "the peer has given up");
  const auto added = endpoint_->add_peer(*this, fabric_data.subspan(number_at), host);
  if (!added) return added.error();
  peer_ = *added;
  peer_id_ = load_little<std::uint64_t>(&fabric_data[id_at]);
  peer_secret_ = load_little<std::uint64_t>(&fabric_data[secret_at]);
  return {};
}

void ofi_link::shut_down() {
  if (endpoint_ == nullptr) return;
  if (established_ && wake_ups_.sent() != 0) wake_peer();
  stream_link::shut_down();
  if (held_ != nullptr) endpoint_->give_back(*std::exchange(held_, nullptr));
  if (peer_ && end_ && !disconnect_) endpoint_->replace_a_receive();
  std::exchange(endpoint_, nullptr)->leave(id_, sending_);
}

// Output.

void ofi_link::post() {
  while (endpoint_ != nullptr && !end_ && has_output()) {
    lacks_room_ = held_ != nullptr || sending_ == most_sending;
    if (lacks_room_) return;
    const result<packet*> taken = endpoint_->take_packet();
    if (!taken) return fail(taken.error());
    packet& next = **taken;
    wire::record_writer out(next.bytes.first(endpoint_->longest_packet()).subspan(records_at));
    compose(out);
    store_little(&next.bytes[id_at], peer_id_);
    store_little(&next.bytes[secret_at], peer_secret_);
    store_little(&next.bytes[number_at], wake_ups_.sent());
    next.size = records_at + out.size();
    next.sender = id_;
    endpoint_->activate(*this);
    send_packet(next);
    if (wake_ups_.wakes_for_packet(clock::now())) wake_peer();
    ++counters.posts;
  }
}

void ofi_link::send_packet(packet& filled) {
  const result<bool> is_sent = endpoint_->send(filled, *peer_);
  held_ = is_sent && *is_sent ? nullptr : &filled;
  if (held_ == nullptr) ++sending_;
  if (!is_sent) on_failure(is_sent.error());
}

void ofi_link::send_held_packet() {
  if (end_) return;
  send_packet(*held_);
  if (held_ == nullptr && std::exchange(lacks_room_, false)) notify();
}

void ofi_link::on_sent() {
  --sending_;
  if (std::exchange(lacks_room_, false)) notify();
}

// A socket that is full holds a wake-up already.
void ofi_link::wake_peer() {
  if (!stream_->has_room()) return;
  std::array<std::byte, wire::record::long_head> room;
  wire::record_writer out(room);
  out.add_words(wire::record_kind::wake_up, std::array{wake_ups_.sent()});
  stream_->send(std::span(room).first(out.size()));
}

// Input.

// The layer above posts only for an established link, so the handshake posts here.
void ofi_link::on_packet(std::span<const std::byte> bytes) {
  constexpr std::size_t skipped = rdm_endpoint::id_size;
  if (bytes.size() < records_at - skipped || !peer_ ||
      load_little<std::uint64_t>(&bytes[secret_at - skipped]) != secret_) {
    return;
  }
  ++counters.completions;
  endpoint_->record_connection(*this);
  if (!sorter_.take(load_little<std::uint64_t>(&bytes[number_at - skipped]),
                    bytes.subspan(records_at - skipped),
                    [this](std::span<const std::byte> records) { take(records); })) {
    fail(wire::bad_record("a packet has a bad number"));
  }
  if (!established_) post();
  if (disconnect_ && !wake_ups_.awaits_packets(sorter_.delivered())) end_now();
}

void ofi_link::on_records(std::span<const std::byte> bytes) {
  while (!disconnect_) {
    const auto next = socket_reader_.next(bytes);
    if (!next) return fail(next.error());
    if (!*next) return;
    endpoint_->activate(*this);
    if ((*next)->kind == wire::record_kind::wake_up) {
      wake_ups_.record_wake_up(clock::now(), (*next)->word_at(0));
    } else if ((*next)->kind == wire::record_kind::disconnect) {
      disconnect_ = *next;
      copy_bytes(disconnect_->bytes, disconnect_bytes_.data());
      disconnect_->bytes = disconnect_bytes_;
      end_ = {errc::closed, true};
    } else {
      return fail(wire::bad_record("a record came by the socket that may not"));
    }
  }
  if (!wake_ups_.awaits_packets(sorter_.delivered())) end_now();
}

// The end.

void ofi_link::on_end(const error& cause) {
  if (!established_ && !disconnect_) return stream_link::on_end(cause);
  end_ = {cause, true};
  endpoint_->activate(*this);
}

void ofi_link::on_failure(const error& cause) {
  if (!end_) end_ = {{errc::peer_lost, error_access::detail(cause)}};
  endpoint_->activate(*this);
}

bool ofi_link::on_tick(time_point now) {
  if (is_set(fault_)) return false;
  if (end_) {
    const bool is_complete = end_->is_from_socket && !wake_ups_.awaits_packets(sorter_.delivered());
    ++end_->ticks;
    if (end_->ticks == most_ticks_before_an_end || (is_complete && end_->ticks > 1)) end_now();
    return true;
  }
  const bool is_sending = sending_ != 0 || held_ != nullptr;
  if (wake_ups_.wakes_again(now, is_sending)) wake_peer();
  return is_sending || !wake_ups_.may_rest(now, sorter_.delivered());
}

void ofi_link::end_now() { disconnect_ ? take(*disconnect_) : fail(end_->cause); }

}  // namespace cordma::detail::ofi
