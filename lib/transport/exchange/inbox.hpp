#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/buffer_cache.hpp>
#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exchange/record.hpp>
#include <cordma/lib/transport/receive_slot.hpp>

namespace cordma::detail::wire {

// Puts the peer's messages into slots, one at a time, and gives a credit for each free slot. A slot
// has memory only while it has a message.
class inbox : immovable {
 public:
  // It appends each whole message to the list `ready`. With no slots, it uses a few of its own.
  inbox(buffer_cache& cache, std::span<receive_slot> slots, std::size_t max_message_size,
        receive_slot*& ready)
      : cache_(cache),
        own_slots_(slots.empty() ? own_slot_count : 0),
        max_message_size_(max_message_size),
        ready_(ready) {
    if (slots.empty()) slots = own_slots_;
    memory_.resize(slots.size());
    for (receive_slot& each : slots) {
      each.slot = static_cast<std::uint32_t>(allowed_++);
      each.next = std::exchange(free_, &each);
    }
  }

  // Frees the slots of the list, and empties it.
  void reclaim(receive_slot*& released) {
    while (released != nullptr) {
      receive_slot* const slot = std::exchange(released, released->next);
      memory_[slot->slot].reset();
      slot->next = std::exchange(free_, slot);
      ++allowed_;
    }
  }
  // From now on the peer may send without limit, and what finds no slot is dropped.
  void lift_limit() { allowed_ = std::uint64_t{1} << 62; }

  // While the peer has over half its credits left, new ones wait for a record that is sent anyway.
  bool must_grant() const {
    return granted_ != allowed_ &&
           (granted_ - begun_ <= memory_.size() / 2 || allowed_ - granted_ > memory_.size());
  }
  std::uint64_t grant() { return granted_ = allowed_; }

  // The memory for a message of that size, or null to drop it. An error ends the connection.
  result<std::byte*> begin_message(std::size_t size) {
    if (begun_++ >= granted_) return bad_record("a message had no credit");
    if (size > max_message_size_) return error_for(disconnect_reason::too_large);
    if (free_ == nullptr) return nullptr;
    buffer_cache::buffer& memory = memory_[free_->slot] = cache_.try_take(size);
    if (!memory) {
      return error(errc::resource_limit, text("no memory for a message of ", size, " bytes"));
    }
    filling_ = std::exchange(free_, free_->next);
    filling_->data = memory.get();
    filling_->size = size;
    return memory.get();
  }

  void finish_message(immediate_value immediate) {
    if (filling_ == nullptr) return;
    filling_->immediate = immediate;
    filling_->next = nullptr;
    (ready_ != nullptr ? last_ready_->next : ready_) = filling_;
    last_ready_ = std::exchange(filling_, nullptr);
  }

 private:
  static constexpr std::size_t own_slot_count = 8;

  buffer_cache& cache_;
  std::vector<receive_slot> own_slots_;
  std::vector<buffer_cache::buffer> memory_;  // of each slot
  std::size_t max_message_size_;
  receive_slot*& ready_;
  receive_slot* last_ready_ = nullptr;  // while any is ready
  receive_slot* free_ = nullptr;
  receive_slot* filling_ = nullptr;
  // These count messages from the start.
  std::uint64_t begun_ = 0, granted_ = 0, allowed_ = 0;
};

}  // namespace cordma::detail::wire
