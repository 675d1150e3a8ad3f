#include <algorithm>
#include <limits>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/exchange.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr std::size_t least_staging = 2 * packet_size;
constexpr std::uint32_t deepest_send_queue = 8192;

std::size_t queue_depth(const connection_options& options) {
  return std::min(options.send_depth, deepest_send_queue);
}

requester::request request_for(record_kind kind, std::size_t total, immediate_value immediate,
                               remote_place where = {}) {
  return {{kind, {}, static_cast<std::uint32_t>(total), immediate, where.address, where.key}};
}

}  // namespace

result<exchange::memory> exchange::memory::for_options(const connection_options& options) {
  const std::size_t stride = receive_stride(options.max_message_size);
  auto staging = mapping::anonymous(std::max(least_staging, stride));
  if (!staging) return staging.error();
  auto slots =
      options.recv_depth != 0 ? mapping::anonymous(stride * options.recv_depth) : result<mapping>();
  if (!slots) return slots.error();
  return memory{std::move(*staging), std::move(*slots)};
}

exchange::exchange(const settings& wanted, memory pages, bool is_initiator)
    : link(wanted.options.recv_depth),
      pages_(std::move(pages)),
      max_message_size_(wanted.options.max_message_size),
      hello_data_(is_initiator ? std::vector<std::byte>() : wanted.private_data),
      requests_(queue_depth(wanted.options), pages_.staging.bytes()),
      posted_(slots().empty() ? queue_depth(wanted.options) : 0),
      owes_hello_(is_initiator) {
  traits_ = {.is_initiator = is_initiator,
             .info = {.numa_node = -1,
                      .max_inline = 0,
                      .max_gather = 1,
                      .read_depth = read_depth,
                      .has_immediates = true,
                      .has_atomics = true,
                      .has_memory_windows = false},
             .max_copied_write = least_staging / 4,
             .max_transfer = longest_transfer,
             .confirms_after_hang_up = false};
  for (receive_slot& each : slots()) {
    each.data = &pages_.slots.bytes()[each.slot * receive_stride(max_message_size_)];
    release(each);
  }
}

// Requests.

submit_result exchange::add_copy(const requester::request& next, std::size_t size, auto fill) {
  return record_outcome(!is_set(fault_) && requests_.add_copy(next, size, fill),
                        submit_result::copied);
}

submit_result exchange::record_outcome(bool was_added, submit_result if_added) {
  counters.added = requests_.added();
  awaits_room_ |= !was_added;
  return was_added ? if_added : submit_result::no_room;
}

submit_result exchange::send(std::span<const std::byte> bytes, immediate_value immediate,
                             const message_tail* tail) {
  const std::size_t size = size_of(bytes, tail);
  return add_copy(request_for(record_kind::send, size, immediate), size,
                  [=](std::byte* out) { copy_message(bytes, tail, out); });
}

submit_result exchange::one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                                  immediate_value immediate) {
  if (is_atomic(kind)) return add_atomic(kind, atomic_operands::in(local), remote);
  const bool reads = kind == one_sided_kind::read;
  requester::request next =
      request_for(reads ? record_kind::read : record_kind::write, local.size(), immediate, remote);
  if (reads) {
    next.into = local.bytes().data();
  } else if (slice_access::is_registered(local)) {
    next.first.bytes = local.bytes();
  } else {
    return add_copy(next, local.size(), [&](std::byte* out) { copy_bytes(local.bytes(), out); });
  }
  return record_outcome(!is_set(fault_) && requests_.add(next), submit_result::borrowed);
}

submit_result exchange::add_atomic(one_sided_kind kind, atomic_operands& operands,
                                   remote_place target) {
  requester::request next = request_for(
      kind == one_sided_kind::fetch_add ? record_kind::fetch_add : record_kind::compare_swap,
      sizeof operands.operand, {}, target);
  next.into = reinterpret_cast<std::byte*>(&operands.old_value);
  const submit_result outcome = add_copy(next, record::atomic_size, [&](std::byte* out) {
    store_little(out, operands.operand);
    store_little(out + sizeof operands.operand, operands.desired);
  });
  return outcome == submit_result::copied ? submit_result::borrowed : outcome;
}

submit_result exchange::expose(const slice& memory, rights access, exposure_options options,
                               grant& granted) {
  if (is_set(fault_)) return submit_result::no_room;
  exposure_table& exposures = peer_requests_.exposures();
  const auto id = exposures.add(memory, access, options.from_zero);
  if (!id) return refuse(id.error());
  granted = {exposures.find(*id)->region, *id};
  return submit_result::copied;
}

result<> exchange::revoke(const grant& granted) {
  peer_requests_.exposures().erase(granted.id);
  return {};
}

// Messages.

receive_slot* exchange::next_message(receive_mode) {
  if (filled_receives_ == 0) return nullptr;  // Those in slots are all in `ready_`.
  front_ = {nullptr, posted_.front().size, posted_.front().immediate};
  return &front_;
}

void exchange::consume() {
  if (filled_receives_ == 0) return release(*lend());
  posted_.pop_front();
  --filled_receives_;
}

submit_result exchange::post_receive(const slice& into) {
  if (posted_.full()) return submit_result::no_room;
  posted_.push_back({into.bytes()});
  ++allowed_;
  return submit_result::borrowed;
}

void exchange::begin_close() {
  discarding_ = true;
  allowed_ = std::numeric_limits<std::uint64_t>::max() / 2;
}

void exchange::reclaim_slots() {
  while (released_ != nullptr) {
    receive_slot* const slot = std::exchange(released_, released_->next);
    slot->next = std::exchange(free_, slot);
    ++allowed_;
  }
}

result<std::byte*> exchange::begin_message(std::size_t size) {
  if (messages_begun_++ >= advertised_.allowed) return bad_packet("a message had no credit");
  std::span<std::byte> place;
  filling_ = free_;
  if (filling_ != nullptr) {
    free_ = filling_->next;
    place = {const_cast<std::byte*>(filling_->data), max_message_size_};
  } else if (filled_receives_ != posted_.size()) {
    place = posted_[filled_receives_].into;
  } else {
    dropping_ = true;  // Only a closing link gives more credits than it has buffers.
    return nullptr;
  }
  if (size > place.size()) return error_for(disconnect_reason::too_large);
  return place.data();
}

void exchange::finish_message(std::size_t size, immediate_value immediate) {
  if (std::exchange(dropping_, false)) return;
  if (filling_ == nullptr) {
    posted_[filled_receives_++] = {{}, size, immediate};
    return;
  }
  filling_->size = size;
  filling_->immediate = immediate;
  filling_->next = nullptr;
  (ready_ != nullptr ? last_ready_->next : ready_) = filling_;
  last_ready_ = filling_;
}

// Packets.

void exchange::take(std::span<const std::byte> packet) {
  if (is_set(fault_)) return;
  const auto records = packet_reader::open(packet);
  const result<> outcome = records ? take_records(*records) : records.error();
  counters.finished = requests_.finished();
  outcome ? notify() : fail(outcome.error());
}

result<> exchange::take_records(packet_reader records) {
  if (auto noted = requests_.take_header(records.header()); !noted) return noted;
  while (!records.at_end()) {
    const auto next = records.next();
    if (!next) return next.error();
    if (auto taken = take_record(*next); !taken) return taken;
  }
  return {};
}

result<> exchange::take_record(const record& next) {
  if (next.kind == record_kind::disconnect) {
    peer_disconnected_ = true;
    return error_for(static_cast<disconnect_reason>(next.total));
  }
  if (established_ && next.kind != record_kind::hello) {
    return next.kind == record_kind::reply ? requests_.take_reply(next.bytes)
                                           : peer_requests_.take(next);
  }
  if (next.kind != record_kind::hello || std::exchange(received_hello_, true) ||
      next.bytes.size() > (traits_.is_initiator ? max_accept_data : 0)) {
    return bad_packet("its handshake is out of order");
  }
  peer_message_size_ = next.total;
  if (next.total < max_message_size_) traits_.peer_max_message_size = next.total;
  if (traits_.is_initiator) {
    traits_.peer_private_data.assign(next.bytes.begin(), next.bytes.end());
    established_ = true;
  } else {
    owes_hello_ = true;
  }
  return {};
}

void exchange::record_delivery(std::uint64_t last_request) {
  requests_.record_delivery(last_request, peer_message_size_);
  if (std::exchange(counters.finished, requests_.finished()) != requests_.finished()) notify();
}

// While the peer has over half its credits left, new credits wait for a packet that is sent anyway.
bool exchange::has_output() {
  if (is_set(fault_)) return false;
  if (owes_hello_ || owes_packet_) return true;
  if (!established_) return false;
  reclaim_slots();
  const bool needs_credits =
      slots().empty() || discarding_ || advertised_.allowed - messages_begun_ <= slots().size() / 2;
  return requests_.can_pack() || peer_requests_.can_pack() ||
         advertised_.done != peer_requests_.done() ||
         (advertised_.allowed != allowed_ && needs_credits);
}

std::size_t exchange::compose(std::span<std::byte> room) {
  packet_writer packet(room);
  if (std::exchange(owes_hello_, false)) {
    const auto size = static_cast<std::uint32_t>(slots().empty() ? 0 : max_message_size_);
    packet.add({record_kind::hello, hello_data_, size});
    established_ |= received_hello_;
    notify();
  }
  // Requests and replies go first in turn, so that neither starves the other.
  replies_go_first_ = !replies_go_first_;
  if (!replies_go_first_) requests_.pack(packet);
  if (const result<> replied = peer_requests_.pack(packet); !replied) fail(replied.error());
  if (replies_go_first_) requests_.pack(packet);
  if (packet.has_records() && std::exchange(awaits_room_, false)) notify();
  owes_packet_ = false;
  reclaim_slots();
  advertised_ = {peer_requests_.done(), allowed_};
  return packet.finish(advertised_);
}

std::size_t exchange::compose_disconnect(std::span<std::byte> room) {
  packet_writer packet(room);
  packet.add({record_kind::disconnect, {}, static_cast<std::uint32_t>(reason_for(fault_))});
  return packet.finish({peer_requests_.done(), advertised_.allowed});
}

void exchange::fail(error cause) {
  if (is_set(fault_)) return;
  fault_ = std::move(cause);
  notify();
}

}  // namespace cordma::detail::ofi
