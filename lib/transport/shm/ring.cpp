// The rare paths of the ring, and those of long records.
#include <limits>
#include <utility>

#include <cordma/lib/transport/shm/ring.hpp>

namespace cordma::detail::shm {

// One line beyond the record must be free, for the next header.
bool ring_writer::find_room(std::size_t size) {
  const std::size_t record = record_size(size);
  const std::uint64_t end =
      position() + (record > left_in_lap() ? left_in_lap() : 0) + record + line;
  if (end - known_consumed_ > cells_.size()) {
    const std::uint64_t consumed = consumed_.load(std::memory_order_acquire);
    corrupt_ |= consumed < known_consumed_ || consumed > position();
    if (!corrupt_) known_consumed_ = consumed;
  }
  const std::uint64_t whole_lines = known_consumed_ / line * line;
  limit_ = std::min(whole_lines, lap_start_) + cells_.size() - lap_start_;
  return end - known_consumed_ <= cells_.size();
}

// The next record is likely as long, and its copy would wait for each line that the reader has
// cached. The first two lines are left to the reader, which is watching them.
void ring_writer::fetch_room(std::size_t size) const {
  constexpr std::size_t most = 8192;  // Beyond this the processor's own prefetch does as well.
  const std::size_t end = std::min(offset_ + std::min(size, most), limit_);
  for (std::size_t at = offset_ + 2 * line; at < end; at += line) prefetch_to_write(&cells_[at]);
}

void ring_writer::publish_batch() {
  const auto place = header_here();
  const auto length = static_cast<std::uint32_t>(batch_end_ - offset_ - batch_gap);
  started_in_lap_[offset_ / line] = lap_;
  offset_ = round_up(batch_end_, line);
  batch_limit_ = 0;
  prepare_next_header();
  place.store(record_header{odd_lap_, record_header::batch + length}.pack(),
              std::memory_order_release);
}

void ring_writer::end_lap_with(const record_header& header) {
  const auto place = header_here();
  started_in_lap_[offset_ / line] = lap_;
  if (lap_ == std::numeric_limits<decltype(lap_)>::max()) {
    std::ranges::fill(started_in_lap_, 0);
    lap_ = 1;
  }
  ++lap_;
  limit_ = 0;
  start_next_lap();
  prepare_next_header();
  place.store(header.pack(), std::memory_order_release);
  const time_point now = clock::now();
  tuner_.record_lap(now - std::exchange(lap_began_, now));
}

std::optional<ring_reader::record> ring_reader::front() {
  while (!corrupt_) {
    const record_header header = next_header();
    if (is_in_batch()) {
      corrupt_ = header.size > largest_short_ || end_of(header.size) > run_end_;
      if (!corrupt_) return record{&cells_[offset_] + header_size, header.size, header.immediate};
    } else if (header.odd_lap != odd_lap_) {
      break;
    } else if (header.size == record_header::skip_to_start && offset_ != 0) {
      offset_ = cells_.size();
      end_run();
    } else if (header.size > record_header::batch) {
      enter_batch(header.size - record_header::batch);
    } else if (header.size > max_message_size_ || record_size(header.size) > left_in_lap()) {
      corrupt_ = true;
    } else {
      return record{&cells_[offset_] + payload_offset(header.size), header.size, header.immediate};
    }
  }
  return std::nullopt;
}

void ring_reader::enter_batch(std::size_t length) {
  corrupt_ = batch_gap + length + line > left_in_lap();
  if (corrupt_) return;
  offset_ += batch_gap;
  run_end_ = offset_ + length;
  padding_ = header_size - 1;
  for (std::size_t at = 0; at < std::min(length, fetched_ahead); at += line) {
    prefetch_to_read(&cells_[offset_ + at]);
  }
}

void ring_reader::end_run() {
  offset_ = round_up(offset_, line);
  padding_ = line - 1;
  if (offset_ >= checkpoint_) {
    if (offset_ == cells_.size()) start_next_lap();
    checkpoint_ = std::min(offset_ + cells_.size() / 4, cells_.size());
    hand_back();
  }
  run_end_ = checkpoint_;
}

void ring_reader::hand_back() {
  if (handed_back_ != position()) {
    consumed_.store(handed_back_ = position(), std::memory_order_release);
  }
}

}  // namespace cordma::detail::shm
