#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <cstdint>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/packet.hpp>
#include <cordma/lib/transport/exposed_access.hpp>
#include <cordma/lib/transport/exposure_table.hpp>

namespace cordma::detail::ofi {

// Provides the receive buffers for incoming messages, one message at a time.
class message_sink {
 public:
  // Returns the buffer for a message of that size, or null to drop it. An error ends the
  // connection.
  virtual result<std::byte*> begin_message(std::size_t size) = 0;
  virtual void finish_message(std::size_t size, immediate_value immediate) = 0;

 protected:
  ~message_sink() = default;
};

// Checks the peer's requests and carries them out, a record at a time. It keeps no pointer into
// exposed memory from one record to the next, so a revocation takes effect at once.
class responder {
 public:
  explicit responder(message_sink& messages) : messages_(messages) {}

  // `take` carries out a request's record, and `pack` adds the replies. After an error from either,
  // the connection must end.
  result<> take(const record& next) {
    if ((next.kind == record_kind::more) != (unfilled_.length != 0)) {
      return bad_packet("a request's pieces do not follow one another");
    }
    if (next.kind == record_kind::more) return take_piece(next.bytes);
    if (is_one_sided(next.kind) && next.total > longest_transfer) {
      return bad_packet("a one-sided request is too long");
    }
    return has_reply(next.kind) ? prepare_reply(next) : begin_transfer(next);
  }

  result<> pack(packet_writer& packet) {
    for (; !replies_.empty(); replies_.pop_front()) {
      auto& [read, old_value] = replies_.front();
      const result<std::byte*> from = old_value ? reinterpret_cast<std::byte*>(&*old_value)
                                                : resolve(one_sided_kind::read, read);
      if (!from) return from.error();
      packet_writer longer = packet;  // A failed copy must leave no record behind.
      const auto place = longer.reserve({record_kind::reply, {*from, read.length}});
      if (!place) break;
      if (old_value) {
        store_little(place->data(), *old_value);
      } else if (!read_exposed({*from, place->size()}, place->data())) {
        return exposed_memory_lost();
      }
      packet = longer;
      read.address += place->size();
      read.length -= place->size();
      if (read.length != 0) break;
    }
    return {};
  }

  bool can_pack() const { return !replies_.empty(); }

  std::uint64_t done() const { return done_; }
  exposure_table& exposures() { return exposures_; }

 private:
  // The part of a request that remains to be done.
  struct remote_range {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
    std::size_t length = 0;
  };
  struct reply {
    remote_range read;
    std::optional<std::uint64_t> old_value;  // for an atomic, in place of `read`
  };

  result<> begin_transfer(const record& first) {
    transfer_ = first;
    unfilled_ = {first.key, first.address, first.total};
    if (first.needs_credit()) {
      const auto place = messages_.begin_message(first.kind == record_kind::send ? first.total : 0);
      if (!place) return place.error();
      message_place_ = *place;
    }
    return take_piece(first.bytes);
  }

  // The whole remainder of a write is checked, so no part of one that is out of bounds is carried
  // out.
  result<> take_piece(std::span<const std::byte> bytes) {
    if (bytes.size() > unfilled_.length) return bad_packet("a request is longer than it said");
    const bool is_send = transfer_.kind == record_kind::send;
    if (!is_send) {
      const auto place = resolve(one_sided_kind::write, unfilled_);
      if (!place) return place.error();
      if (!write_exposed(bytes.data(), {*place, bytes.size()})) return exposed_memory_lost();
    } else if (message_place_ != nullptr) {
      copy_bytes(bytes, message_place_ + (transfer_.total - unfilled_.length));
    }
    unfilled_.address += bytes.size();
    unfilled_.length -= bytes.size();
    if (unfilled_.length != 0) return {};
    if (const auto ended = exposures_.id_with_key(transfer_.immediate.invalidated_key())) {
      exposures_.erase(*ended);
    }
    if (transfer_.needs_credit()) {
      messages_.finish_message(is_send ? transfer_.total : 0, transfer_.immediate);
    }
    ++done_;
    return {};
  }

  result<> prepare_reply(const record& asked) {
    if (replies_.full()) return bad_packet("too many reads and atomics are under way");
    const bool is_read = asked.kind == record_kind::read;
    if (is_read
            ? !asked.bytes.empty()
            : asked.bytes.size() != record::atomic_size || asked.total != sizeof(std::uint64_t)) {
      return bad_packet("a read or an atomic has the wrong length");
    }
    const one_sided_kind kind = is_read ? one_sided_kind::read
                                : asked.kind == record_kind::fetch_add
                                    ? one_sided_kind::fetch_add
                                    : one_sided_kind::compare_swap;
    reply answer{{asked.key, asked.address, asked.total}};
    const auto place = resolve(kind, answer.read);
    if (!place) return place.error();
    if (!is_read) {
      if (!is_writable(*place)) return exposed_memory_lost();
      const auto operand = load_little<std::uint64_t>(asked.bytes.data());
      const auto desired = load_little<std::uint64_t>(&asked.bytes[sizeof operand]);
      answer.old_value = apply_atomic(kind, *place, operand, desired);
    }
    replies_.push_back(answer);
    ++done_;
    return {};
  }

  // An empty access reaches nothing, and so needs no right, as on verbs.
  result<std::byte*> resolve(one_sided_kind kind, const remote_range& wanted) {
    std::byte* const place = exposures_.place_for(kind, wanted.key, wanted.address, wanted.length);
    if (place == nullptr && wanted.length != 0) return forbidden_access();
    return place;
  }

  message_sink& messages_;
  exposure_table exposures_;
  boost::circular_buffer<reply> replies_{read_depth};
  std::uint64_t done_ = 0;

  // The send or write that is coming in.
  record transfer_{};
  remote_range unfilled_;
  std::byte* message_place_ = nullptr;
};

}  // namespace cordma::detail::ofi
