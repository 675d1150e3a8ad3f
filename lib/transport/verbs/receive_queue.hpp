#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/rdma/registered_pages.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// The receive queue of a queue pair. It keeps receives posted, and turns their completion entries
// into filled slots.
class receive_queue : immovable {
 public:
  struct shape {
    std::uint64_t owner;
    std::uint32_t capacity;
    std::size_t message_size;
    // Soft-iWARP refuses a receive with no entry, and some RoCE adapters take an empty one for 2
    // GiB.
    bool keeps_empty_entries;
    unsigned invalidation_flags;
  };

  explicit receive_queue(const shape& limits);

  // Gives memory to the slots, one for each receive; without this, callers bring the memory.
  result<> allocate_slots(device& adapter, std::span<receive_slot> slots);
  // For a receive into the caller's memory.
  bool has_room() const { return callers_added_ - callers_done_ < limits_.capacity; }
  // The queue must have room.
  void add(const ibv_sge& into);
  // One more receive beyond the capacity, for an empty message that is dropped.
  void add_extra() { append(extra_, dropped, {}); }
  bool is_extra(const ibv_recv_wr& posting) const { return &posting == &extra_.posting; }
  bool is_used_up() const { return reposts_slots_ && outstanding_ == 0; }
  // Fills the queue with receives whose messages are dropped, unless others are posted.
  void absorb(device& adapter);

  // Returns the receives added or released since the last call, or null. Post them before adding
  // more.
  ibv_recv_wr* take_chain();
  // Takes its own successful entries from the front, and returns their number. Their messages go to
  // the end of `ready`, a list that others only take from. It stops after an invalidation.
  std::size_t take_in(std::span<const ibv_wc> entries, receive_slot*& ready);
  // Takes back a list of slots whose messages have been released.
  void take_back(const receive_slot* released);

  // Call it after the queue pair is destroyed. Received messages stay readable.
  void deregister();

 private:
  static constexpr std::uint32_t dropped = 1U << 22;  // in place of a slot

  // Each slot has its own work request, which is posted again unchanged.
  struct request {
    ibv_recv_wr posting;
    ibv_sge entry;
  };

  void append(ibv_recv_wr& posting) {
    *std::exchange(chain_end_, &posting.next) = &posting;
    ++outstanding_;
  }
  void append(request& unused, std::uint32_t slot, const ibv_sge& into);

  shape limits_;
  std::uint64_t first_id_;
  registered_pages slot_pages_;
  registered_pages sink_;
  bool reposts_slots_ = false;
  std::vector<request> requests_;
  request extra_{};
  ibv_recv_wr* chain_ = nullptr;
  ibv_recv_wr** chain_end_ = &chain_;
  ibv_recv_wr* reposted_ = nullptr;  // in the order of their release; they follow the chain
  std::vector<receive_slot> callers_slots_;
  std::span<receive_slot> slots_;
  receive_slot** ready_end_ = nullptr;  // valid unless the `ready` list is empty
  std::size_t outstanding_ = 0;         // chained or posted
  std::uint64_t callers_added_ = 0, callers_done_ = 0;
};

}  // namespace cordma::detail
