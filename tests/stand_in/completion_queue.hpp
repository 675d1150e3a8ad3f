#pragma once

#include <boost/circular_buffer.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <span>

#include "tests/stand_in/events.hpp"

namespace stand_in {

// The requests of one work queue, by number. As on hardware, a slot is free only once an entry at
// or after it has been polled.
struct slot_counts {
  std::uint64_t posted = 0;
  std::uint64_t finished = 0;
  std::uint64_t freed = 0;
};

class completion_queue : public ibv_cq {
 public:
  explicit completion_queue(const ibv_cq& native) : ibv_cq(native), entries_(native.cqe) {}

  // For the request that finished last in that work queue.
  void add(const ibv_wc& completion, slot_counts& source);
  // Removes the entries of a work queue that is being destroyed, as mlx5 does.
  void forget(const slot_counts& source);
  int poll(std::span<ibv_wc> out);
  void arm() { armed_ = true; }

  int users = 0;
  event_debt debt;

 private:
  struct entry {
    ibv_wc completion;
    slot_counts* source;
    std::uint64_t frees_through;
  };

  boost::circular_buffer<entry> entries_;
  bool armed_ = false;
  bool overrun_ = false;
};

// Entry points, through ibv_context::ops.
int poll_completions(ibv_cq* queue, int most, ibv_wc* out);
int arm_completions(ibv_cq* queue, int solicited_only);

}  // namespace stand_in
