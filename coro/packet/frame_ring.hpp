#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <cordma/coro/packet/frame_queue.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>

namespace cordma::detail {

// Lends a queue's valid frames in batches, which keep it alive. Used on the strand, unless noted.
class frame_ring : public std::enable_shared_from_this<frame_ring>, immovable {
 public:
  frame_ring(std::unique_ptr<frame_queue> queue, frame_layer depth)
      : queue_(std::move(queue)),
        depth_(depth),
        frames_(queue_->info.ring_frames),
        ledger_(frames_.size()) {}

  frame_queue& queue() const { return *queue_; }

  // Lends up to `most` frames, and counts them and the invalid ones that it skips. It may stop
  // among invalid frames, with an empty batch. Returns false if the ring was empty.
  result<bool> lend(std::size_t most, frame_batch& batch, packet_port_stats& counts) {
    const std::lock_guard lock(mutex_);
    // One round at most, so that a flood of bad frames cannot keep the reactor here.
    for (std::size_t passed = 0; passed < ledger_.size();) {
      slot_run slots = ledger_.next(most);
      const std::span room = std::span(frames_).subspan(slots.first, slots.count);
      const auto taken = queue_->take(slots.first, room);
      if (!taken) return taken.error();
      if (*taken == 0) return passed != 0;
      slots.count = *taken;
      ledger_.lend(slots.count);
      if (const std::size_t valid = keep_valid(room.first(slots.count), counts); valid != 0) {
        batch.ring_ = shared_from_this();
        batch.slots_ = slots;
        batch.frames_ = room.first(valid);
        break;
      }
      refill(slots);
      passed += slots.count;
    }
    return true;
  }

  // Splits off up to `most` frames.
  static frame_batch take_front(frame_batch& batch, std::size_t most) {
    if (batch.size() <= most) return std::move(batch);
    frame_batch front;
    front.ring_ = batch.ring_;
    front.slots_ = {batch.slots_.first, most};
    front.frames_ = batch.frames_.first(most);
    batch.slots_ = {batch.slots_.first + most, batch.slots_.count - most};
    batch.frames_ = batch.frames_.subspan(most);
    return front;
  }

  // Any thread may call it. That thread refills the slots, since the reactor may be busy or asleep.
  void give_back(slot_run slots) {
    if (process_.is_inherited()) return keep_for_ever(shared_from_this());
    const std::lock_guard lock(mutex_);
    if (!stopped_) refill(slots);
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    queue_->stop();
  }

 private:
  std::size_t keep_valid(std::span<ethernet_frame> frames, packet_port_stats& counts) const {
    std::size_t kept = 0;
    for (const ethernet_frame& each : frames) {
      const bool fits = each.bytes.size() <= queue_->info.max_frame_size;
      const frame_status status = fits ? check_frame(each.bytes, depth_) : frame_status::truncated;
      if (status == frame_status::valid) {
        frames[kept++] = each;
      } else {
        ++(status == frame_status::truncated ? counts.truncated : counts.malformed);
      }
    }
    counts.received += kept;
    return kept;
  }

  void refill(slot_run slots) {
    ledger_.take_back(slots);
    while (const auto free = ledger_.take_refillable()) queue_->refill(*free);
  }

  std::unique_ptr<frame_queue> queue_;
  frame_layer depth_;
  process_mark process_;
  std::vector<ethernet_frame> frames_;  // A batch's frames start at its first slot.
  std::mutex mutex_;                    // guards the rest
  ring_ledger ledger_;
  bool stopped_ = false;
};

}  // namespace cordma::detail
