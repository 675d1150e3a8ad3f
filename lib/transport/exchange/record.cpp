#include <algorithm>
#include <cassert>
#include <utility>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/exchange/record.hpp>

namespace cordma::detail::wire {
namespace {

enum record_field : std::size_t {
  length_at = 4,
  total_at = 8,
  immediate_at = 12,
  address_at = 16,
  key_at = 24,
};
enum record_flag : std::uint16_t { has_immediate = 1, has_invalidation = 2 };

// From here on, a system call of its own costs less than a copy.
constexpr std::size_t shortest_long_payload = std::size_t{32} << 10;

std::size_t head_size(record_kind kind) {
  return is_one_sided(kind) ? record::long_head : record::short_head;
}

bool has_right_length(record_kind kind, std::size_t length) {
  switch (kind) {
    case record_kind::read:
    case record_kind::recalled:
    case record_kind::revoked:
      return length == 0;
    case record_kind::fetch_add:
    case record_kind::compare_swap:
    case record_kind::status:
      return length == 2 * record::word;
    case record_kind::old_value:
    case record_kind::disconnect:
    case record_kind::wake_up:
      return length == record::word;
    case record_kind::hello:
      return length <= record::longest_unsplit;
    default:
      return true;
  }
}

// False if the record may not have those flags.
bool read_immediate(std::span<const std::byte> head, record& found) {
  const auto flags = load_little<std::uint32_t>(head.data()) >> 8;
  const auto value = load_little<std::uint32_t>(&head[immediate_at]);
  if (flags == has_immediate && found.kind <= record_kind::write) {
    found.immediate = value;
  } else if (flags == has_invalidation && found.kind == record_kind::send) {
    found.immediate = immediate_value::invalidating(value);
  } else {
    return flags == 0;
  }
  return true;
}

}  // namespace

std::uint64_t record::word_at(std::size_t index) const {
  return load_little<std::uint64_t>(&bytes[index * word]);
}

error bad_record(std::string_view why) {
  return {errc::protocol_error, text("the peer broke cordma's protocol: ", why)};
}

std::optional<std::size_t> record_writer::room_for(const record& next) const {
  const std::size_t head = head_size(next.kind);
  const std::size_t left = capacity_ - size_;
  if (left < head + std::min(next.bytes.size(), record::longest_unsplit)) return std::nullopt;
  return std::min(next.bytes.size(), left - head);
}

std::byte* record_writer::place_for(const record& next) const {
  return free_ + head_size(next.kind);
}

void record_writer::add_head(const record& next, std::size_t length) {
  assert(size_ + head_size(next.kind) + length <= capacity_);
  const std::uint32_t flags = next.immediate                          ? has_immediate
                              : next.immediate.invalidated_key() != 0 ? has_invalidation
                                                                      : 0;
  store_little(free_, static_cast<std::uint32_t>(next.kind) | flags << 8);
  store_little(free_ + length_at, static_cast<std::uint32_t>(length));
  store_little(free_ + total_at, next.total);
  store_little(free_ + immediate_at, *next.immediate);
  if (is_one_sided(next.kind)) {
    store_little(free_ + address_at, next.address);
    store_little(free_ + key_at, next.key);
  }
  free_ += head_size(next.kind);
  size_ += head_size(next.kind) + length;
}

void record_writer::add_filled(const record& next, std::size_t length) {
  add_head(next, length);
  free_ += length;
}

void record_writer::add(const record& next, std::size_t length) {
  add_head(next, length);
  if (would_lend(length)) {
    finish_pieces();
    pieces_[piece_count_++] = {const_cast<std::byte*>(next.bytes.data()), length};
  } else {
    free_ = copy_bytes(next.bytes.first(length), free_);
  }
}

void record_writer::add_words(record_kind kind, std::span<const std::uint64_t> words,
                              std::uint32_t total) {
  add_head({kind, {}, total}, words.size_bytes());
  for (const std::uint64_t each : words)
    store_little(std::exchange(free_, free_ + sizeof each), each);
}

std::span<iovec> record_writer::finish_pieces() {
  if (free_ != unlisted_) {
    pieces_[piece_count_++] = {unlisted_, static_cast<std::size_t>(free_ - unlisted_)};
  }
  unlisted_ = free_;
  return pieces_.first(piece_count_);
}

// The first `size` bytes of the record, or none yet. It takes them only if they are not in one
// place.
std::span<const std::byte> record_reader::gather(std::span<const std::byte>& input,
                                                 std::size_t size) {
  if (held_size_ == 0 && input.size() >= size) return input.first(size);
  const std::size_t added = std::min(input.size(), size - std::min(size, held_size_));
  copy_bytes(input.first(added), held_.data() + held_size_);
  held_size_ += added;
  input = input.subspan(added);
  return std::span(held_).first(held_size_ >= size ? size : 0);
}

std::span<const std::byte> record_reader::take_payload(std::span<const std::byte>& input) {
  const auto piece = input.first(std::min(input.size(), payload_left_));
  payload_left_ -= piece.size();
  input = input.subspan(piece.size());
  return piece;
}

result<std::optional<record>> record_reader::next(std::span<const std::byte>& input) {
  if (input.empty()) return std::nullopt;
  if (payload_left_ != 0) return record{continuation_, take_payload(input)};

  std::span<const std::byte> start = gather(input, record::short_head);
  if (start.empty()) return std::nullopt;
  record found{static_cast<record_kind>(start[0])};
  const std::size_t length = load_little<std::uint32_t>(&start[length_at]);
  if (found.kind < record_kind::send || found.kind > record_kind::wake_up) {
    return bad_record("a record is of no known kind");
  }
  if (!read_immediate(start, found)) return bad_record("a record has flags that it may not have");
  if (!has_right_length(found.kind, length)) return bad_record("a record has the wrong length");

  const std::size_t head = head_size(found.kind);
  start = gather(input, head + (has_payload(found.kind) ? 0 : length));
  if (start.empty()) return std::nullopt;
  if (std::exchange(held_size_, 0) == 0) input = input.subspan(start.size());
  found.total = load_little<std::uint32_t>(&start[total_at]);
  if (is_one_sided(found.kind)) {
    found.address = load_little<std::uint64_t>(&start[address_at]);
    found.key = load_little<std::uint64_t>(&start[key_at]);
  }
  found.bytes = start.subspan(head);
  if (!has_payload(found.kind)) return found;
  payload_left_ = length;
  is_long_ = length >= shortest_long_payload;
  continuation_ = found.kind == record_kind::reply ? record_kind::reply : record_kind::more;
  found.bytes = take_payload(input);
  return found;
}

}  // namespace cordma::detail::wire
