#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace cordma::detail {

// Tracks the state of each buffer of a shared receive queue.
//
// A queue pair that is destroyed in the middle of a message may never complete the buffer that it
// was filling. That buffer looks just like one that a live queue pair is filling. So a buffer that
// stays half filled for long counts as lost. It is reused only after its group has been registered
// again, which invalidates the old lkey.
class buffer_ledger {
 public:
  static constexpr std::uint32_t most_groups = 8;
  static constexpr std::uint8_t ticks_until_lost = 50;

  explicit buffer_ledger(std::uint32_t count)
      : buffers_(count), group_size_((count + most_groups - 1) / most_groups) {
    while (count != 0) idle_.push_back(--count);
  }

  std::uint32_t group_size() const { return group_size_; }
  // How often the buffer was lost. This tells a late completion from one of its current use.
  std::uint32_t generation(std::uint32_t index) const { return buffers_[index].generation; }
  // Messages may stay in half of the buffers; the rest keep the traffic flowing.
  bool is_short() const { return held_ > buffers_.size() / 2; }

  // The next buffer to post, as long as more than `withheld` are idle.
  std::optional<std::uint32_t> take_idle(std::size_t withheld) {
    if (idle_.size() <= withheld) return std::nullopt;
    const std::uint32_t index = idle_.back();
    idle_.pop_back();
    buffers_[index].where = place::posted;
    return index;
  }
  void complete(std::uint32_t index) {
    buffers_[index].where = place::held;
    ++held_;
  }
  void give_back(std::uint32_t index) {
    assert(held_ != 0);
    --held_;
    make_idle(index);
  }

  // Marks the half-filled buffers as doubtful. Call it after a queue pair has been destroyed and
  // its completions polled. Returns whether any buffer is doubtful.
  bool doubt(auto is_written_to) {
    for (std::uint32_t index = 0; index < buffers_.size(); ++index) {
      entry& each = buffers_[index];
      if (each.where != place::posted || !is_written_to(index)) continue;
      each.where = place::doubtful;
      each.ticks_left = ticks_until_lost;
    }
    return std::ranges::any_of(buffers_, is_doubtful);
  }
  // Returns whether any buffer is still doubtful.
  bool tick() {
    for (entry& each : buffers_) {
      if (is_doubtful(each) && --each.ticks_left == 0) each.where = place::lost;
    }
    close_a_group();
    return std::ranges::any_of(buffers_, is_doubtful);
  }

  // A group that has a lost buffer, once none of its buffers is posted under the old lkey.
  std::optional<std::uint32_t> group_to_renew() const {
    if (!closed_) return std::nullopt;
    for (std::uint32_t index = *closed_ * group_size_; is_in_closed_group(index); ++index) {
      if (buffers_[index].where == place::posted || is_doubtful(buffers_[index])) return {};
    }
    return closed_;
  }
  void record_renewal() {
    for (std::uint32_t index = *closed_ * group_size_; is_in_closed_group(index); ++index) {
      entry& each = buffers_[index];
      if (each.where == place::held) continue;
      if (each.where == place::lost) ++each.generation;
      each.where = place::idle;
      idle_.push_back(index);
    }
    closed_.reset();
    close_a_group();
  }

 private:
  enum class place : std::uint8_t { idle, posted, held, doubtful, lost };
  struct entry {
    place where = place::idle;
    std::uint8_t ticks_left = 0;
    std::uint32_t generation = 0;
  };

  static bool is_doubtful(const entry& each) { return each.where == place::doubtful; }
  bool is_in_closed_group(std::uint32_t index) const {
    return closed_ && index < buffers_.size() && index / group_size_ == *closed_;
  }
  void make_idle(std::uint32_t index) {
    buffers_[index].where = place::idle;
    if (!is_in_closed_group(index)) idle_.push_back(index);
  }
  // Stops posting a group that has a lost buffer. Only one is closed at a time, so that the others
  // carry the traffic.
  void close_a_group() {
    if (closed_) return;
    const auto lost = std::ranges::find(buffers_, place::lost, &entry::where);
    if (lost == buffers_.end()) return;
    closed_ = static_cast<std::uint32_t>(lost - buffers_.begin()) / group_size_;
    std::erase_if(idle_, [this](std::uint32_t index) { return is_in_closed_group(index); });
  }

  std::vector<entry> buffers_;
  std::uint32_t group_size_;
  std::vector<std::uint32_t> idle_;  // except those of the closed group
  std::size_t held_ = 0;
  std::optional<std::uint32_t> closed_;  // the group that is not posted any more
};

}  // namespace cordma::detail
