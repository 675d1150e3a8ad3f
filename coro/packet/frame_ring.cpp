#include <cordma/coro/packet/frame_ring.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>

namespace cordma {

frame_batch::~frame_batch() {
  if (ring_) ring_->give_back(slots_);
}

namespace detail {

frame_ring::frame_ring(std::unique_ptr<frame_queue> queue, frame_layer depth)
    : queue_(std::move(queue)),
      depth_(depth),
      frames_(queue_->info.ring_frames),
      ledger_(frames_.size()) {}

result<bool> frame_ring::lend(std::size_t most, frame_batch& batch, packet_port_stats& counts) {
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

// A frame's bytes are in its own slot or a later one, and slots are refilled in order. So the front
// part need not hold the slots of the rest.
frame_batch frame_ring::take_front(frame_batch& batch, std::size_t most) {
  if (batch.size() <= most) return std::move(batch);
  frame_batch front;
  front.ring_ = batch.ring_;
  front.slots_ = {batch.slots_.first, most};
  front.frames_ = batch.frames_.first(most);
  batch.slots_ = {batch.slots_.first + most, batch.slots_.count - most};
  batch.frames_ = batch.frames_.subspan(most);
  return front;
}

std::size_t frame_ring::keep_valid(std::span<ethernet_frame> frames,
                                   packet_port_stats& counts) const {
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

void frame_ring::give_back(slot_run slots) {
  if (process_.is_inherited()) return keep_for_ever(shared_from_this());
  const std::lock_guard lock(mutex_);
  if (!stopped_) refill(slots);
}

void frame_ring::refill(slot_run slots) {
  ledger_.take_back(slots);
  while (const auto free = ledger_.take_refillable()) queue_->refill(*free);
}

void frame_ring::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  queue_->stop();
}

}  // namespace detail
}  // namespace cordma
