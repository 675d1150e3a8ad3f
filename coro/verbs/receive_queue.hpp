#pragma once

#include <boost/circular_buffer.hpp>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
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
  bool has_room() const { return outstanding_ + arrived_.size() < limits_.capacity; }
  // Needs room.
  void add(const ibv_sge& into);
  // Fills the queue with receives whose messages are dropped, unless others are posted.
  void absorb(device& adapter);

  // All that was added or released since the last call, or null. Post it before adding more.
  ibv_recv_wr* take_chain();
  void on_success(const ibv_wc& entry);

  const arrival* peek() const { return arrived_.empty() ? nullptr : &arrived_.front(); }
  arrival take();
  void release(std::uint32_t slot);

  // After the queue pair is destroyed. Arrivals stay readable.
  void deregister();

 private:
  static constexpr std::uint32_t callers_memory = 1U << 21;
  static constexpr std::uint32_t dropped = callers_memory + 1;

  std::size_t stride() const { return round_up(limits_.message_size, 64); }
  void append(std::uint32_t slot, const ibv_sge& into);

  shape limits_;
  registered_pages slots_;
  registered_pages sink_;
  std::vector<ibv_recv_wr> chain_;
  std::vector<ibv_sge> entries_;
  std::size_t chained_ = 0;
  std::uint32_t outstanding_ = 0;  // chained or posted
  boost::circular_buffer<arrival> arrived_;
};

}  // namespace cordma::detail
