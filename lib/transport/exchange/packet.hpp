// The wire format of the exchange protocol: a packet is a header and any number of records, and
// travels as one libfabric message. docs/libfabric.md gives the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail::ofi {

inline constexpr std::size_t packet_size = 65536;
inline constexpr std::size_t longest_transfer = std::size_t{1} << 20;
// The most reads and atomics that one side may have unanswered.
inline constexpr std::size_t read_depth = 128;

// Both count from the start of the connection.
struct packet_header {
  static constexpr std::size_t size = 16;

  std::uint64_t done = 0;     // requests of the other side that were carried out
  std::uint64_t allowed = 0;  // messages that the other side may send
};

enum class record_kind : std::uint8_t {
  send = 1,
  write,
  read,
  fetch_add,
  compare_swap,
  more,  // of the send or write before it
  reply,
  hello,
  disconnect,
};

constexpr bool is_one_sided(record_kind kind) {
  return kind >= record_kind::write && kind <= record_kind::compare_swap;
}
constexpr bool has_reply(record_kind kind) {
  return is_one_sided(kind) && kind != record_kind::write;
}

struct record {
  static constexpr std::size_t atomic_size = 16;  // of its bytes: the operand and the desired value

  bool needs_credit() const { return kind == record_kind::send || immediate; }

  record_kind kind;
  std::span<const std::byte> bytes;
  // The length of the whole request. A hello has the size of each receive here, and a disconnect
  // has its `disconnect_reason`.
  std::uint32_t total = 0;
  immediate_value immediate;
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

error bad_packet(std::string_view why);

class packet_writer {
 public:
  // A payload of up to this size is never split over two records.
  static constexpr std::size_t unsplit = 256;

  explicit packet_writer(std::span<std::byte> room) : room_(room) {}

  // Adds the record with as many of its bytes as fit, and returns their number. Returns nothing if
  // the packet is full.
  std::optional<std::size_t> add(const record& next);
  // The same, but the caller copies the bytes, into the span that it returns.
  std::optional<std::span<std::byte>> reserve(const record& next);
  bool has_records() const { return used_ != packet_header::size; }
  // Writes the header, and returns the packet's size.
  std::size_t finish(const packet_header& header);

 private:
  std::span<std::byte> room_;
  std::size_t used_ = packet_header::size;
};

class packet_reader {
 public:
  static result<packet_reader> open(std::span<const std::byte> packet);

  const packet_header& header() const { return header_; }
  bool at_end() const { return rest_.empty(); }
  result<record> next();

 private:
  packet_header header_;
  std::span<const std::byte> rest_;
};

// A disconnect record is always alone in its packet.
bool is_disconnect(std::span<const std::byte> packet);

}  // namespace cordma::detail::ofi
