#include <array>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/responder.hpp>

namespace cordma::detail::ofi {

result<> responder::take(const record& next) {
  if ((next.kind == record_kind::more) != (unfilled_.length != 0)) {
    return bad_packet("a request's pieces do not follow one another");
  }
  if (next.kind == record_kind::more) return take_piece(next.bytes);
  if (is_one_sided(next.kind) && next.total > longest_transfer) {
    return bad_packet("a one-sided request is too long");
  }
  return has_reply(next.kind) ? prepare_reply(next) : begin_transfer(next);
}

result<> responder::begin_transfer(const record& first) {
  transfer_ = first;
  unfilled_ = {first.key, first.address, first.total};
  if (first.needs_credit()) {
    const auto place = messages_.begin_message(first.kind == record_kind::send ? first.total : 0);
    if (!place) return place.error();
    message_place_ = *place;
  }
  return take_piece(first.bytes);
}

// All that is left of a write is checked, so none of one that is out of bounds is carried out.
result<> responder::take_piece(std::span<const std::byte> bytes) {
  if (bytes.size() > unfilled_.length) return bad_packet("a request is longer than it said");
  const bool is_send = transfer_.kind == record_kind::send;
  if (!is_send) {
    const auto place = resolve(one_sided_kind::write, unfilled_);
    if (!place) return place.error();
    copy_bytes(bytes, *place);
  } else if (message_place_ != nullptr) {
    copy_bytes(bytes, message_place_ + (transfer_.total - unfilled_.length));
  }
  unfilled_.address += bytes.size();
  unfilled_.length -= bytes.size();
  if (unfilled_.length != 0) return {};
  if (transfer_.needs_credit()) {
    messages_.finish_message(is_send ? transfer_.total : 0, transfer_.immediate);
  }
  ++done_;
  return {};
}

result<> responder::prepare_reply(const record& asked) {
  if (replies_.full()) return bad_packet("too many reads and atomics are under way");
  const bool is_read = asked.kind == record_kind::read;
  if (is_read ? !asked.bytes.empty()
              : asked.bytes.size() != record::atomic_size || asked.total != sizeof(std::uint64_t)) {
    return bad_packet("a read or an atomic has the wrong length");
  }
  const one_sided_kind kind = is_read                                ? one_sided_kind::read
                              : asked.kind == record_kind::fetch_add ? one_sided_kind::fetch_add
                                                                     : one_sided_kind::compare_swap;
  reply answer{{asked.key, asked.address, asked.total}};
  const auto place = resolve(kind, answer.read);
  if (!place) return place.error();
  if (!is_read) {
    const auto operand = load_little<std::uint64_t>(asked.bytes.data());
    const auto desired = load_little<std::uint64_t>(&asked.bytes[sizeof operand]);
    answer.old_value = apply_atomic(kind, *place, operand, desired);
  }
  replies_.push_back(answer);
  ++done_;
  return {};
}

result<> responder::pack(packet_writer& packet) {
  for (; !replies_.empty(); replies_.pop_front()) {
    auto& [read, old_value] = replies_.front();
    std::array<std::byte, sizeof(std::uint64_t)> word{};
    if (old_value) store_little(word.data(), *old_value);
    const result<std::byte*> from = old_value ? word.data() : resolve(one_sided_kind::read, read);
    if (!from) return from.error();
    const auto taken = packet.add({record_kind::reply, {*from, read.length}});
    if (!taken) break;
    read.address += *taken;
    read.length -= *taken;
    if (read.length != 0) break;
  }
  return {};
}

result<std::byte*> responder::resolve(one_sided_kind kind, const remote_range& wanted) {
  std::byte* const place = exposures_.place_for(kind, wanted.key, wanted.address, wanted.length);
  if (place == nullptr && wanted.length != 0) return forbidden_access();
  return place;
}

}  // namespace cordma::detail::ofi
