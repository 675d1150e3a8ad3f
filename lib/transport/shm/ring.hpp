// A ring of messages with one writer and one reader, neither of which trusts the other.
//
// A record starts on a cache line, with a word that holds its size, its immediate and the parity of
// the lap. So a short message and its flag arrive in one line, and the reader never writes to the
// ring. The writer remembers which lines started a record in the last lap, and clears the word of
// any other before the reader can get to it.
//
// Handing a line over for each message would bound a stream. So short messages that follow one
// another are packed into a batch, whose header is written last.
#pragma once

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/base/prefetch.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/flow/copy_tuner.hpp>
#include <cordma/lib/transport/shm/segment.hpp>

namespace cordma::detail::shm {

inline constexpr std::size_t line = 64;
inline constexpr std::size_t header_size = 8;
// Each side prefetches this far ahead in a batch, so that a stream never waits for a line.
inline constexpr std::size_t fetched_ahead = 16 * line;
inline constexpr std::size_t largest_message = std::size_t{1} << 29;
inline constexpr std::size_t largest_ring = std::size_t{1} << 32;

inline constexpr std::size_t largest_packed = 512;
inline constexpr std::size_t longest_batch = std::size_t{16} << 10;
// From the header of a batch to its records. The reader watches these two lines meanwhile.
inline constexpr std::size_t batch_gap = 2 * line;

// A long payload starts on a line of its own, since an aligned copy is faster.
constexpr std::size_t payload_offset(std::size_t payload) {
  return payload > largest_packed ? line : header_size;
}

constexpr std::size_t record_size(std::size_t payload) {
  return round_up(payload_offset(payload) + payload, line);
}

constexpr std::size_t packed_size(std::size_t payload) {
  return round_up(header_size + payload, header_size);
}

// The ring holds recv_depth records of the largest size wherever they start, since programs may
// rely on that.
constexpr std::size_t ring_size(std::size_t max_message_size, std::uint32_t recv_depth) {
  const std::size_t records = std::max<std::size_t>(recv_depth, 1) + 1;
  const std::size_t lone_in_batch =
      batch_gap + record_size(std::min(max_message_size, largest_packed));
  const std::size_t largest = std::max(record_size(max_message_size), lone_in_batch);
  return std::max(std::size_t{128} << 10, records * largest + line);
}

constexpr bool is_possible_ring(std::size_t max_message_size, std::uint32_t recv_depth) {
  return max_message_size <= largest_message &&
         ring_size(max_message_size, recv_depth) <= largest_ring;
}

constexpr std::size_t segment_size(std::size_t max_message_size, std::uint32_t recv_depth) {
  return sizeof(segment) + ring_size(max_message_size, recv_depth);
}

struct record_header {
  // In place of a size. A batch has the length of its records, added to the second.
  static constexpr std::uint32_t skip_to_start = (1U << 30) - 1;
  static constexpr std::uint32_t batch = largest_message;

  static record_header unpack(std::uint64_t bits) {
    return {(bits & 1) != 0, static_cast<std::uint32_t>(bits) >> 2,
            immediate_value::from_bits(bits)};
  }
  std::uint64_t pack() const {
    return immediate.bits() + std::uint64_t{size} * 4 + (odd_lap ? 1 : 0);
  }

  bool odd_lap;
  std::uint32_t size = 0;
  immediate_value immediate;
};

// The position of the writer or the reader in the ring.
class ring_cursor {
 public:
  // Whether the other side has broken the rules.
  bool is_corrupt() const { return corrupt_; }
  // The number of bytes that it has passed, over all laps.
  std::uint64_t position() const { return lap_start_ + offset_; }

 protected:
  explicit ring_cursor(std::span<std::byte> cells) : cells_(cells) {}

  static std::atomic_ref<std::uint64_t> header_in(std::byte* record) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(record));
  }
  std::atomic_ref<std::uint64_t> header_here() const { return header_in(&cells_[offset_]); }
  std::size_t left_in_lap() const { return cells_.size() - offset_; }
  void start_next_lap() {
    lap_start_ += cells_.size();
    offset_ = 0;
    odd_lap_ = !odd_lap_;
  }

  std::span<std::byte> cells_;
  std::size_t offset_ = 0;
  std::uint64_t lap_start_ = 0;
  bool odd_lap_ = true;  // so that zeroed memory is empty
  bool corrupt_ = false;
};

class ring_writer : public ring_cursor {
 public:
  ring_writer(std::span<std::byte> cells, const word& consumed)
      : ring_cursor(cells), consumed_(consumed), started_in_lap_(cells.size() / line) {}

  // Loads the reader's position only if the cached one leaves too little room.
  bool has_room(std::size_t size) { return has_room_ahead(size) || find_room(size); }
  // The usual case: the record ends within this lap, and within the room that is known.
  bool has_room_ahead(std::size_t size) const { return offset_ + record_size(size) < limit_; }

  // `write` needs `has_room`, and `write_ahead` needs `has_room_ahead`. No batch may be open.
  // `fill` gets the payload's address.
  template <class Fill>
  void write(std::size_t size, immediate_value immediate, Fill fill) {
    if (record_size(size) > left_in_lap()) end_lap_with({odd_lap_, record_header::skip_to_start});
    if (record_size(size) < left_in_lap()) {
      write_ahead(size, immediate, fill);
    } else {
      fill(&cells_[offset_] + payload_offset(size));
      end_lap_with({odd_lap_, static_cast<std::uint32_t>(size), immediate});
    }
  }
  template <class Fill>
  void write_ahead(std::size_t size, immediate_value immediate, Fill fill) {
    assert(record_size(size) < left_in_lap() && batch_limit_ == 0);
    std::byte* const start = &cells_[offset_];
    const auto bits = record_header{odd_lap_, static_cast<std::uint32_t>(size), immediate}.pack();
    started_in_lap_[offset_ / line] = lap_;
    offset_ += record_size(size);
    prepare_next_header();
    fill(start + payload_offset(size));
    header_in(start).store(bits, std::memory_order_release);
  }

  // False unless there is known room in this lap for a batch that starts with such a message.
  bool open_batch(std::size_t size) {
    if (offset_ + batch_gap + record_size(size) >= limit_) return false;
    batch_end_ = offset_ + batch_gap;
    batch_limit_ = std::min(limit_ - line, offset_ + longest_batch);
    return true;
  }
  bool fits_batch(std::size_t size) const { return batch_end_ + packed_size(size) <= batch_limit_; }
  template <class Fill>
  void write_packed(std::size_t size, immediate_value immediate, Fill fill) {
    assert(fits_batch(size));
    std::byte* const start = &cells_[batch_end_];
    batch_end_ += packed_size(size);
    prefetch_to_write(start + fetched_ahead);
    prefetch_to_write(start + fetched_ahead + line);
    header_in(start).store(
        record_header{odd_lap_, static_cast<std::uint32_t>(size), immediate}.pack(),
        std::memory_order_relaxed);
    fill(start + header_size);
  }
  bool has_open_batch() const { return batch_limit_ != 0; }
  // Hands the open batch to the reader, if there is one.
  void close_batch() {
    if (has_open_batch()) publish_batch();
  }

  // For a stream of long records: how to copy the next one, and with `prefetching`, what to call
  // after it.
  copy_method method_for_stream() const { return tuner_.method(); }
  void fetch_room(std::size_t size) const;
  // The reader is watching the next two lines, so an answer is quicker if they are asked for early.
  void expect_write() const {
    prefetch_to_write(&cells_[offset_]);
    prefetch_to_write(&cells_[offset_] + line);
  }

 private:
  void publish_batch();
  bool find_room(std::size_t size);
  void end_lap_with(const record_header& header);
  void prepare_next_header() {
    if (started_in_lap_[offset_ / line] != lap_ - 1) {
      header_here().store(record_header{!odd_lap_}.pack(), std::memory_order_relaxed);
    }
  }

  const word& consumed_;
  std::uint64_t known_consumed_ = 0;
  std::size_t limit_ = 0;
  std::size_t batch_end_ = 0;
  std::size_t batch_limit_ = 0;  // 0 unless a batch is open
  // For each line, the last lap in which it started a record. Laps count from 1, and start over.
  std::vector<std::uint16_t> started_in_lap_;
  std::uint16_t lap_ = 1;
  copy_tuner tuner_;
  time_point lap_began_;
};

class ring_reader : public ring_cursor {
 public:
  struct record {
    const std::byte* data;
    std::size_t size;
    immediate_value immediate;
  };

  ring_reader(std::span<std::byte> cells, word& consumed, std::size_t max_message_size)
      : ring_cursor(cells), consumed_(consumed), max_message_size_(max_message_size) {}

  // Whether `front` may find a record. It also prefetches the record's second line, so that both
  // lines travel at once.
  bool has_record() const {
    prefetch_to_read(&cells_[offset_] + line);
    return is_in_batch() || next_header().odd_lap == odd_lap_;
  }

  // The oldest record. The writer can change it later, so pass `pop` only the size returned here.
  std::optional<record> front();

  // The fast path: `front` and `pop` in one, for a short record that ends before its batch or the
  // checkpoint does, and has nothing in its header's high half. The bytes are valid until any other
  // member is called.
  bool take_ahead(record& taken) {
    const std::uint64_t bits = header_here().load(std::memory_order_acquire);
    const std::size_t size = bits >> 2;
    const std::size_t end = (offset_ + header_size + size + padding_) & ~padding_;
    if (record_header::unpack(bits).odd_lap != odd_lap_ || size > largest_short_ ||
        end >= run_end_) {
      return false;
    }
    taken = {&cells_[offset_] + header_size, size, immediate_value::from_bits(bits & 3)};
    offset_ = end;
    return true;
  }

  // Gives `take` the next records of a batch until it returns false, but never the last one, nor
  // one that has something in its header's high half.
  template <class Take>
  void take_packed(Take take) {
    std::byte* const cells = cells_.data();
    std::byte* const run_end = cells + run_end_;
    const std::size_t largest = largest_short_;
    std::byte* at = cells + offset_;
    for (bool wants_more = true; wants_more;) {
      const std::uint64_t bits = header_in(at).load(std::memory_order_relaxed);
      const std::size_t size = bits >> 2;
      if (size > largest || at + packed_size(size) >= run_end) break;
      prefetch_to_read(at + fetched_ahead);
      wants_more = take(record{at + header_size, size, immediate_value::from_bits(bits & 3)});
      at += packed_size(size);
    }
    offset_ = static_cast<std::size_t>(at - cells);
  }
  bool is_in_batch() const { return padding_ != line - 1; }

  void pop(std::size_t size) {
    offset_ = end_of(size);
    if (offset_ >= run_end_) [[unlikely]] {
      end_run();
    }
  }

  // Publishes the reader's position, which gives the writer all the room freed so far.
  void hand_back();

 private:
  record_header next_header() const {
    return record_header::unpack(header_here().load(std::memory_order_acquire));
  }
  std::size_t end_of(std::size_t size) const {
    return (offset_ + payload_offset(size) + size + padding_) & ~padding_;
  }
  void enter_batch(std::size_t length);
  void end_run();

  word& consumed_;
  std::size_t max_message_size_;
  std::size_t largest_short_ = std::min(max_message_size_, largest_packed);
  std::uint64_t handed_back_ = 0;
  std::size_t checkpoint_ = cells_.size() / 4;  // where to hand room back, or the lap's end
  std::size_t run_end_ = checkpoint_;           // that, or the end of the batch
  std::size_t padding_ = line - 1;              // the most after a record
};

}  // namespace cordma::detail::shm
