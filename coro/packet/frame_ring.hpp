#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <cordma/coro/packet/frame_queue.hpp>
#include <cordma/lib/base/fork.hpp>

namespace cordma::detail {

// Lends a queue's sound frames in batches, which keep it alive. Used on the strand, unless noted.
class frame_ring : public std::enable_shared_from_this<frame_ring>, immovable {
 public:
  frame_ring(std::unique_ptr<frame_queue> queue, frame_layer depth);

  frame_queue& queue() const { return *queue_; }

  // Lends up to so many frames, and counts those and the unsound ones that it passes over. It may
  // stop among unsound ones, with an empty batch; false means that the ring had nothing at all.
  result<bool> lend(std::size_t most, frame_batch& batch, packet_port_stats& counts);
  // Splits off up to so many frames.
  static frame_batch take_front(frame_batch& batch, std::size_t most);
  // From any thread, which refills the slots itself, since the reactor may be busy or asleep.
  void give_back(slot_run slots);
  void stop();

 private:
  std::size_t keep_valid(std::span<ethernet_frame> frames, packet_port_stats& counts) const;
  void refill(slot_run slots);

  std::unique_ptr<frame_queue> queue_;
  frame_layer depth_;
  process_mark process_;
  std::vector<ethernet_frame> frames_;  // a batch's are at its first slot
  std::mutex mutex_;                    // guards the rest
  ring_ledger ledger_;
  bool stopped_ = false;
};

}  // namespace cordma::detail
