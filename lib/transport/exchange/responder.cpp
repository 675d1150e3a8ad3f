#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/responder.hpp>
#include <cordma/lib/transport/exposed_access.hpp>

namespace cordma::detail::wire {

result<> responder::take(const record& next) {
  if ((next.kind == record_kind::more) != (unfilled_.length != 0)) {
    return bad_record("a request's pieces do not follow one another");
  }
  if (next.kind == record_kind::more) return take_piece(next.bytes);
  if (is_one_sided(next.kind) && next.total > longest_transfer) {
    return bad_record("a one-sided request is too long");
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

// The whole rest of a write is checked, so no part of one that is out of bounds is carried out.
std::span<std::byte> responder::place_for_rest() {
  std::byte* place = nullptr;
  if (transfer_.kind == record_kind::write) {
    if (exposures_.is_detached(unfilled_.key)) return {};
    place = exposures_.place_for(one_sided_kind::write, unfilled_.key, unfilled_.address,
                                 unfilled_.length);
  } else if (message_place_ != nullptr && unfilled_.length != 0) {
    place = message_place_ + (transfer_.total - unfilled_.length);
  }
  return {place, place != nullptr ? unfilled_.length : 0};
}

result<> responder::take_piece(std::span<const std::byte> bytes) {
  if (bytes.size() > unfilled_.length) return bad_record("a request is longer than it said");
  const std::span<std::byte> place = place_for_rest();
  const bool is_write = transfer_.kind == record_kind::write;
  if (is_write && place.size() != unfilled_.length && !exposures_.is_detached(unfilled_.key)) {
    return forbidden_access();
  }
  if (!place.empty() && place.data() != bytes.data()) {
    if (!is_write) {
      copy_bytes(bytes, place.data());
    } else if (!write_exposed(bytes.data(), place.first(bytes.size()))) {
      return exposed_memory_lost();
    }
  }
  unfilled_.address += bytes.size();
  unfilled_.length -= bytes.size();
  if (unfilled_.length != 0) return {};
  if (const auto ended = exposures_.id_with_key(transfer_.immediate.invalidated_key())) {
    exposures_.erase(*ended);
  }
  if (transfer_.needs_credit()) messages_.finish_message(transfer_.immediate);
  ++done_;
  return {};
}

result<> responder::prepare_reply(const record& asked) {
  if (replies_.full()) return bad_record("too many reads and atomics are under way");
  const bool is_read = asked.kind == record_kind::read;
  if (!is_read && asked.total != record::word) return bad_record("an atomic has the wrong length");
  const one_sided_kind kind = is_read                                ? one_sided_kind::read
                              : asked.kind == record_kind::fetch_add ? one_sided_kind::fetch_add
                                                                     : one_sided_kind::compare_swap;
  reply answer{{asked.key, asked.address, asked.total}};
  const auto place = resolve(kind, answer.read);
  if (!place) return place.error();
  if (!is_read) {
    if (!is_writable(*place)) return exposed_memory_lost();
    answer.old_value = apply_atomic(kind, *place, asked.word_at(0), asked.word_at(1));
  }
  replies_.push_back(answer);
  ++done_;
  return {};
}

result<> responder::pack(record_writer& out) {
  for (; !replies_.empty(); replies_.pop_front()) {
    reply& oldest = replies_.front();
    if (oldest.old_value) {
      const std::span word(&*oldest.old_value, 1);
      if (!out.room_for({record_kind::old_value, std::as_bytes(word)})) break;
      out.add_words(record_kind::old_value, word);
    } else if (const result<bool> is_whole = pack_read(oldest, out); !is_whole) {
      return is_whole.error();
    } else if (!*is_whole) {
      break;
    }
  }
  return {};
}

// False if some of it must wait for more room.
result<bool> responder::pack_read(reply& oldest, record_writer& out) {
  const remote_range rest{oldest.read.key, oldest.read.address + oldest.packed,
                          oldest.read.length - oldest.packed};
  result<std::byte*> from = resolve(one_sided_kind::read, rest);
  const auto end_with = [&](record_kind kind) {
    if (!out.room_for({kind})) return false;
    out.add({kind}, 0);
    return true;
  };
  // The read was allowed when it came, and the peer may have given it up before the revocation.
  if (!from) return end_with(record_kind::revoked);
  if (exposures_.is_detached(rest.key)) return end_with(record_kind::recalled);
  if (recalled_ && recalled_->kept.key == rest.key) {
    const remote_range& kept = recalled_->kept;
    if (!recalled_->bytes || !lies_within(rest.address, rest.length, kept.address, kept.length)) {
      return end_with(record_kind::recalled);
    }
    from = recalled_->bytes.get() + (rest.address - kept.address);
  }
  const record piece{record_kind::reply, {*from, rest.length}};
  const auto length = out.room_for(piece);
  if (!length) return false;
  if (out.would_lend(*length)) {
    // The kernel would find that too, but too late to tell the peer why.
    if (!is_readable(*from) || !is_readable(*from + *length - 1)) return exposed_memory_lost();
    out.add(piece, *length);
  } else {
    if (!read_exposed(piece.bytes.first(*length), out.place_for(piece)))
      return exposed_memory_lost();
    out.add_filled(piece, *length);
  }
  oldest.packed += *length;
  if (*length != rest.length) return false;
  last_read_ = oldest.read;
  return true;
}

// An empty access reaches nothing, and so needs no right, as on verbs.
result<std::byte*> responder::resolve(one_sided_kind kind, const remote_range& wanted) {
  std::byte* const place = exposures_.place_for(kind, wanted.key, wanted.address, wanted.length);
  if (place == nullptr && wanted.length != 0) return forbidden_access();
  return place;
}

void responder::revoke(const grant& granted) {
  exposures_.erase(granted.id);
  if (recalled_ && recalled_->kept.key == granted.region.key) recalled_.reset();
  if (last_read_.key == granted.region.key) last_read_ = {};
}

recall_result responder::recall(const grant& granted) {
  const remote_region& region = granted.region;
  const auto last_bytes = resolve(one_sided_kind::read, last_read_);
  recalled_ = recalled_grant{{region.key}};
  if (last_read_.key != region.key || last_read_.end() != region.address + region.length ||
      !last_bytes) {
    return recall_result::recalled;
  }
  *recalled_ = {last_read_, cache_.take(last_read_.length)};
  if (!read_exposed({*last_bytes, last_read_.length}, recalled_->bytes.get())) {
    recalled_->bytes.reset();
  }
  return recall_result::claimed;
}

}  // namespace cordma::detail::wire
