#include <algorithm>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/exchange/packet.hpp>

namespace cordma::detail::ofi {
namespace {

enum record_field : std::size_t {
  flags_at = 1,
  length_at = 2,
  total_at = 4,
  immediate_at = 8,
  short_head = 12,
  address_at = 12,
  key_at = 20,
  long_head = 28,
};
constexpr std::size_t allowed_at = 8;
constexpr std::byte has_immediate{1};
constexpr std::byte has_invalidation{2};

std::size_t head_size(record_kind kind) { return is_one_sided(kind) ? long_head : short_head; }

}  // namespace

error bad_packet(std::string_view why) {
  return {errc::protocol_error, text("the peer broke cordma's libfabric protocol: ", why)};
}

std::optional<std::size_t> packet_writer::add(const record& next) {
  const auto place = reserve(next);
  if (!place) return std::nullopt;
  copy_bytes(next.bytes.first(place->size()), place->data());
  return place->size();
}

std::optional<std::span<std::byte>> packet_writer::reserve(const record& next) {
  const std::size_t head = head_size(next.kind);
  const std::size_t left = room_.size() - used_;
  if (left < head + std::min(next.bytes.size(), unsplit)) return std::nullopt;
  const std::size_t length = std::min(next.bytes.size(), left - head);
  std::byte* const out = &room_[used_];
  out[0] = static_cast<std::byte>(next.kind);
  out[flags_at] = next.immediate                          ? has_immediate
                  : next.immediate.invalidated_key() != 0 ? has_invalidation
                                                          : std::byte{0};
  store_little(out + length_at, static_cast<std::uint16_t>(length));
  store_little(out + total_at, next.total);
  store_little(out + immediate_at, *next.immediate);
  if (is_one_sided(next.kind)) {
    store_little(out + address_at, next.address);
    store_little(out + key_at, next.key);
  }
  used_ += head + length;
  return std::span(out + head, length);
}

std::size_t packet_writer::finish(const packet_header& header) {
  store_little(room_.data(), header.done);
  store_little(&room_[allowed_at], header.allowed);
  return used_;
}

result<packet_reader> packet_reader::open(std::span<const std::byte> packet) {
  if (packet.size() < packet_header::size) return bad_packet("a packet lacks its header");
  packet_reader reader;
  reader.header_ = {load_little<std::uint64_t>(packet.data()),
                    load_little<std::uint64_t>(&packet[allowed_at])};
  reader.rest_ = packet.subspan(packet_header::size);
  return reader;
}

result<record> packet_reader::next() {
  record found{static_cast<record_kind>(rest_[0])};
  if (found.kind < record_kind::send || found.kind > record_kind::disconnect) {
    return bad_packet("a record is of no known kind");
  }
  const std::size_t head = head_size(found.kind);
  if (rest_.size() < head || rest_.size() - head < load_little<std::uint16_t>(&rest_[length_at])) {
    return bad_packet("a record runs past its packet");
  }
  if (rest_[flags_at] == has_immediate && found.kind <= record_kind::write) {
    found.immediate = load_little<std::uint32_t>(&rest_[immediate_at]);
  } else if (rest_[flags_at] == has_invalidation && found.kind == record_kind::send) {
    found.immediate =
        immediate_value::invalidating(load_little<std::uint32_t>(&rest_[immediate_at]));
  } else if (rest_[flags_at] != std::byte{0}) {
    return bad_packet("a record has flags that it may not have");
  }
  found.total = load_little<std::uint32_t>(&rest_[total_at]);
  if (is_one_sided(found.kind)) {
    found.address = load_little<std::uint64_t>(&rest_[address_at]);
    found.key = load_little<std::uint64_t>(&rest_[key_at]);
  }
  found.bytes = rest_.subspan(head, load_little<std::uint16_t>(&rest_[length_at]));
  rest_ = rest_.subspan(head + found.bytes.size());
  return found;
}

bool is_disconnect(std::span<const std::byte> packet) {
  return packet.size() > packet_header::size &&
         static_cast<record_kind>(packet[packet_header::size]) == record_kind::disconnect;
}

}  // namespace cordma::detail::ofi
