#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <cordma/coro/transport/link.hpp>
#include <cordma/lib/verbs/device.hpp>
#include <cordma/lib/verbs/registered_pages.hpp>

namespace cordma::detail {

// Keeps receives posted, and holds the messages that have arrived.
class receive_queue : pinned {
 public:
  struct shape {
    std::uint64_t owner;
    std::uint32_t capacity;
    std::size_t message_size;
  };

  explicit receive_queue(const shape& limits);

  // Gives it a slot of its own for each receive; without this, callers bring the memory.
  result<> allocate_slots(device& adapter);
  bool has_room() const { return added_ - taken_ < limits_.capacity; }
  // Needs room.
  void add(const ibv_sge& into);
  // Fills the queue with receives whose messages are dropped, unless others are posted.
  void absorb(device& adapter);

  // All that was added or released since the last call, or null. Post it before adding more.
  ibv_recv_wr* take_chain();
  // Takes its own successful entries from the front, and returns their number.
  std::size_t take_in(std::span<const ibv_wc> entries);

  const arrival* peek() const { return taken_ == arrived_ ? nullptr : &arrivals_[taken_ & mask_]; }
  bool take(arrival& oldest) {
    if (taken_ == arrived_) return false;
    oldest = arrivals_[taken_++ & mask_];
    return true;
  }
  void skip() { release(arrivals_[taken_++ & mask_].slot); }
  void release(std::uint32_t slot) {
    if (!reposts_slots_) return;
    // The rest of the request is as the slot before left it.
    next_->sg_list->addr = reinterpret_cast<std::uintptr_t>(slots_.at(slot * stride_));
    append(slot);
  }

  // After the queue pair is destroyed. Arrivals stay readable.
  void deregister();

 private:
  static constexpr std::uint32_t callers_memory = 1U << 21;
  static constexpr std::uint32_t dropped = callers_memory + 1;

  void append(std::uint32_t slot) {
    next_++->wr_id = first_id_ | slot;
    ++added_;
  }
  void append(std::uint32_t slot, const ibv_sge& into);

  shape limits_;
  std::size_t stride_;
  std::uint64_t first_id_;
  registered_pages slots_;
  registered_pages sink_;
  bool reposts_slots_ = false;
  // Each request keeps its link to the next and to its entry, but for the end of the last chain.
  std::vector<ibv_recv_wr> chain_;
  std::vector<ibv_sge> entries_;
  ibv_recv_wr* next_ = chain_.data();
  ibv_recv_wr* cut_ = chain_.data();
  std::vector<arrival> arrivals_;
  std::size_t mask_ = arrivals_.size() - 1;
  // Receives so far. One whose message was dropped does not count.
  std::uint64_t added_ = 0, arrived_ = 0, taken_ = 0;
};

}  // namespace cordma::detail
