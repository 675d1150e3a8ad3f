#include <algorithm>
#include <array>
#include <utility>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/exchange.hpp>

namespace cordma::detail::wire {
namespace {

constexpr std::uint32_t deepest_send_queue = 8192;

requester::request request_for(record_kind kind, std::size_t total, immediate_value immediate,
                               remote_place where = {}) {
  return {{kind, {}, static_cast<std::uint32_t>(total), immediate, where.address, where.key}};
}

}  // namespace

exchange::exchange(const settings& wanted, std::shared_ptr<buffer_cache> cache, bool is_initiator)
    : link(wanted.options.recv_depth),
      cache_(std::move(cache)),
      max_message_size_(wanted.options.max_message_size),
      hello_data_(is_initiator ? std::vector<std::byte>() : wanted.private_data),
      requests_(*cache_, std::min(wanted.options.send_depth, deepest_send_queue)) {
  traits_ = {.is_initiator = is_initiator,
             .info = {.numa_node = -1,
                      .max_inline = 0,
                      .max_gather = 1,
                      .max_private_data = max_connect_data,
                      .read_depth = read_depth,
                      .has_immediates = true,
                      .has_atomics = true,
                      .has_memory_windows = false},
             .max_copied_write = requester::most_copied / 4,
             .max_transfer = longest_transfer,
             .posts_receives_ahead = false,
             .confirms_after_hang_up = false};
}

// Requests.

submit_result exchange::hold_back() {
  awaits_room_ = true;
  return submit_result::no_room;
}

submit_result exchange::add(requester::request next, submit_result outcome) {
  requests_.add(std::move(next));
  ++counters.added;
  return outcome;
}

submit_result exchange::add_copy(requester::request next, std::size_t size, auto fill) {
  if (is_set(fault_) || !requests_.has_room(size)) return hold_back();
  next.copy = cache_->try_take(size);
  if (!next.copy) return refuse({errc::resource_limit, text("no memory to copy ", size, " bytes")});
  fill(next.copy.get());
  next.first.bytes = {next.copy.get(), size};
  const bool borrows = next.into != nullptr;
  return add(std::move(next), borrows ? submit_result::borrowed : submit_result::copied);
}

submit_result exchange::send(std::span<const std::byte> bytes, immediate_value immediate,
                             const message_tail* tail) {
  const std::size_t size = size_of(bytes, tail);
  return add_copy(request_for(record_kind::send, size, immediate), size,
                  [=](std::byte* out) { copy_message(bytes, tail, out); });
}

submit_result exchange::one_sided(one_sided_kind kind, const slice& local, remote_place remote,
                                  immediate_value immediate) {
  if (is_atomic(kind)) {
    atomic_operands& operands = atomic_operands::in(local);
    requester::request next = request_for(
        kind == one_sided_kind::fetch_add ? record_kind::fetch_add : record_kind::compare_swap,
        record::word, {}, remote);
    next.into = reinterpret_cast<std::byte*>(&operands.old_value);
    return add_copy(std::move(next), 2 * record::word, [&](std::byte* out) {
      store_little(out, operands.operand);
      store_little(out + record::word, operands.desired);
    });
  }
  const bool reads = kind == one_sided_kind::read;
  requester::request next =
      request_for(reads ? record_kind::read : record_kind::write, local.size(), immediate, remote);
  if (reads) {
    next.into = local.bytes().data();
  } else if (slice_access::is_registered(local)) {
    next.first.bytes = local.bytes();
  } else {
    return add_copy(std::move(next), local.size(),
                    [&](std::byte* out) { copy_bytes(local.bytes(), out); });
  }
  if (is_set(fault_) || !requests_.has_room()) return hold_back();
  return add(std::move(next), submit_result::borrowed);
}

bool exchange::withdraw(std::uint64_t after, std::uint64_t last_request) {
  requests_.withdraw(after, last_request);
  return true;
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
  peer_requests_.revoke(granted);
  return {};
}

// The layer above then copies the oldest message there.
submit_result exchange::post_receive(const slice& into) {
  if (ready_ != nullptr && ready_->size > into.size()) {
    ready_ = nullptr;
    if (fault_ == errc::closed) fault_ = {};  // `closed` would claim that all was delivered.
    fail(error_for(disconnect_reason::too_large));
  }
  return submit_result::borrowed;
}

// Input.

std::span<std::byte> exchange::place_for_input() {
  const std::size_t left = reader_.long_payload_left();
  if (left == 0 || is_set(fault_)) return {};
  const std::span<std::byte> place =
      reader_.is_in_reply() ? requests_.place_for_reply() : peer_requests_.place_for_rest();
  return place.first(std::min(place.size(), left));
}

void exchange::take(std::span<const std::byte> bytes) {
  if (is_set(fault_)) return;
  for (;;) {
    const auto next = reader_.next(bytes);
    if (!next) return finish_taking(next.error());
    if (!*next) return finish_taking({});
    if (const result<> taken = take_record(**next); !taken) return finish_taking(taken);
  }
}

void exchange::take(const record& next) {
  if (!is_set(fault_)) finish_taking(take_record(next));
}

void exchange::finish_taking(const result<>& outcome) {
  counters.finished = requests_.finished();
  outcome ? notify() : fail(outcome.error());
}

result<> exchange::take_record(const record& next) {
  switch (next.kind) {
    case record_kind::status:
      return requests_.take_status({next.word_at(0), next.word_at(1)});
    case record_kind::disconnect: {
      peer_disconnected_ = true;
      const result<> noted = requests_.take_status({next.word_at(0), requests_.peer().allowed});
      return noted ? error_for(static_cast<disconnect_reason>(next.total)) : noted;
    }
    case record_kind::hello:
      return take_hello(next);
    default:
      if (!established_ || next.kind == record_kind::wake_up) {
        return bad_record("a record is out of order");
      }
      return is_reply(next.kind) ? requests_.take_reply(next) : peer_requests_.take(next);
  }
}

result<> exchange::take_hello(const record& hello) {
  if (std::exchange(received_hello_, true) || (!traits_.is_initiator && !hello.bytes.empty())) {
    return bad_record("its hello is out of order");
  }
  if (hello.total < max_message_size_) traits_.peer_max_message_size = hello.total;
  if (traits_.is_initiator) {
    traits_.peer_private_data.assign(hello.bytes.begin(), hello.bytes.end());
    established_ = true;
  } else {
    owes_hello_ = true;
  }
  return {};
}

// Output.

bool exchange::has_output() {
  if (is_set(fault_)) return false;
  if (owes_hello_ || !established_) return owes_hello_;
  messages_.reclaim(released_);
  return requests_.can_pack() || peer_requests_.can_pack() ||
         advertised_.done != peer_requests_.done() || messages_.must_grant();
}

void exchange::compose(record_writer& out) {
  if (const status now{peer_requests_.done(), messages_.grant()}; now != advertised_) {
    out.add_words(record_kind::status, std::array{now.done, now.allowed});
    advertised_ = now;
  }
  if (std::exchange(owes_hello_, false)) {
    out.add({record_kind::hello, hello_data_, static_cast<std::uint32_t>(max_message_size_)},
            hello_data_.size());
    established_ |= received_hello_;
    notify();
  }
  // Requests and replies go first in turn, so that neither starves the other.
  replies_go_first_ = !replies_go_first_;
  if (!replies_go_first_) requests_.pack(out);
  if (const result<> replied = peer_requests_.pack(out); !replied) fail(replied.error());
  if (replies_go_first_) requests_.pack(out);
  if (std::exchange(awaits_room_, false)) notify();
}

void exchange::compose_disconnect(record_writer& out) {
  out.add_words(record_kind::disconnect, std::array{peer_requests_.done()},
                static_cast<std::uint32_t>(reason_for(fault_)));
}

void exchange::record_delivery() {
  requests_.record_delivery();
  if (std::exchange(counters.finished, requests_.finished()) != requests_.finished()) notify();
}

void exchange::fail(error cause) {
  if (is_set(fault_)) return;
  fault_ = std::move(cause);
  notify();
}

}  // namespace cordma::detail::wire
