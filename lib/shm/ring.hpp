// A ring of messages with one writer and one reader, neither of which trusts the other.
//
// A record starts on a cache line, with a word that holds its size, its immediate and the parity of
// the lap. So a short message and its flag arrive in one line, and the reader never writes to the
// ring. The writer remembers which lines start with payload, and clears such a word before the
// reader can get to it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/shm/segment.hpp>

namespace cordma::detail::shm {

inline constexpr std::size_t line = 64;
inline constexpr std::size_t header_size = 8;
inline constexpr std::size_t largest_message = std::size_t{1} << 29;
inline constexpr std::size_t largest_ring = std::size_t{1} << 32;

constexpr std::size_t record_size(std::size_t payload) {
  return round_up(header_size + payload, line);
}

// It holds recv_depth of the largest records, as a program may rely on, wherever they start.
constexpr std::size_t ring_size(std::size_t max_message_size, std::uint32_t recv_depth) {
  const std::size_t records = std::max<std::size_t>(recv_depth, 1) + 1;
  return std::max(std::size_t{128} << 10, records * record_size(max_message_size) + line);
}

constexpr bool is_possible_ring(std::size_t max_message_size, std::uint32_t recv_depth) {
  return max_message_size <= largest_message &&
         ring_size(max_message_size, recv_depth) <= largest_ring;
}

constexpr std::size_t segment_size(std::size_t max_message_size, std::uint32_t recv_depth) {
  return sizeof(segment) + ring_size(max_message_size, recv_depth);
}

struct record_header {
  static constexpr std::uint32_t skip_to_start = (1U << 30) - 1;  // in place of a size

  static record_header unpack(std::uint64_t bits) {
    record_header header{(bits & 1) != 0, static_cast<std::uint32_t>(bits >> 2) & skip_to_start};
    if ((bits & 2) != 0) header.immediate = static_cast<std::uint32_t>(bits >> 32);
    return header;
  }
  std::uint64_t pack() const {
    return std::uint64_t{immediate.value_or(0)} << 32 | size << 2 | (immediate ? 2 : 0) |
           (odd_lap ? 1 : 0);
  }

  bool odd_lap;
  std::uint32_t size = 0;
  std::optional<std::uint32_t> immediate;
};

// A place in the ring.
class ring_cursor {
 public:
  // Whether the other side broke the rules. Nothing moves afterwards.
  bool is_corrupt() const { return corrupt_; }
  // The bytes that it has passed so far.
  std::uint64_t position() const { return total_; }

 protected:
  explicit ring_cursor(std::span<std::byte> cells) : cells_(cells) {}

  std::atomic_ref<std::uint64_t> header_at(std::size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&cells_[offset]));
  }
  std::size_t left_in_lap() const { return cells_.size() - offset_; }
  void advance(std::size_t bytes) {
    total_ += bytes;
    offset_ += bytes;
    if (offset_ != cells_.size()) return;
    offset_ = 0;
    odd_lap_ = !odd_lap_;
  }

  std::span<std::byte> cells_;
  std::size_t offset_ = 0;
  std::uint64_t total_ = 0;
  bool odd_lap_ = true;  // so that zeroed memory is empty
  bool corrupt_ = false;
};

class ring_writer : public ring_cursor {
 public:
  ring_writer(std::span<std::byte> cells, const word& consumed)
      : ring_cursor(cells), consumed_(consumed), holds_no_header_(cells.size() / line) {}

  // Reads the reader's position only when the last one that it saw leaves too little.
  bool has_room(std::size_t size) {
    const std::size_t record = record_size(size);
    const std::uint64_t end = total_ + (record > left_in_lap() ? left_in_lap() : 0) + record + line;
    if (end - known_consumed_ <= cells_.size()) return true;
    const std::uint64_t consumed = consumed_.load(std::memory_order_acquire);
    corrupt_ |= consumed < known_consumed_ || consumed > total_;
    if (!corrupt_) known_consumed_ = consumed;
    return end - known_consumed_ <= cells_.size();
  }

  // Needs room. `fill` gets the place for the payload.
  template <class Fill>
  void write(std::size_t size, std::optional<std::uint32_t> immediate, Fill fill) {
    const std::size_t record = record_size(size);
    if (record > left_in_lap()) {
      publish({odd_lap_, record_header::skip_to_start}, left_in_lap());
    }
    fill(&cells_[offset_] + header_size);
    publish({odd_lap_, static_cast<std::uint32_t>(size), immediate}, record);
  }

 private:
  void publish(const record_header& header, std::size_t bytes) {
    const std::size_t start = offset_;
    holds_no_header_[start / line] = 0;
    if (bytes > line) std::fill_n(&holds_no_header_[start / line + 1], (bytes - 1) / line, 1);
    advance(bytes);
    if (holds_no_header_[offset_ / line] != 0) {
      header_at(offset_).store(record_header{!odd_lap_}.pack(), std::memory_order_relaxed);
    }
    header_at(start).store(header.pack(), std::memory_order_release);
  }

  const word& consumed_;
  std::uint64_t known_consumed_ = 0;
  std::vector<std::uint8_t> holds_no_header_;  // for each line, as of its last lap
};

class ring_reader : public ring_cursor {
 public:
  struct record {
    const std::byte* data;
    std::size_t size;
    std::optional<std::uint32_t> immediate;
  };

  ring_reader(std::span<std::byte> cells, word& consumed, std::size_t max_message_size)
      : ring_cursor(cells), consumed_(consumed), max_message_size_(max_message_size) {}

  // The same record, until `pop`.
  const std::optional<record>& front() {
    while (!front_ && !corrupt_) {
      const auto header = record_header::unpack(header_at(offset_).load(std::memory_order_acquire));
      if (header.odd_lap != odd_lap_) break;
      if (header.size == record_header::skip_to_start && offset_ != 0) {
        advance(left_in_lap());
      } else if (header.size > max_message_size_ || record_size(header.size) > left_in_lap()) {
        corrupt_ = true;
      } else {
        front_ = {&cells_[offset_] + header_size, header.size, header.immediate};
      }
    }
    return front_;
  }

  void pop() {
    advance(record_size(front_->size));
    front_.reset();
    if (total_ - handed_back_ >= cells_.size() / 4) hand_back();
  }

  // Tells the writer of all the room so far.
  void hand_back() {
    if (handed_back_ != total_) consumed_.store(handed_back_ = total_, std::memory_order_release);
  }

 private:
  word& consumed_;
  std::size_t max_message_size_;
  std::uint64_t handed_back_ = 0;
  std::optional<record> front_;
};

}  // namespace cordma::detail::shm
