#pragma once

#include <boost/circular_buffer.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <vector>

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
  void add_stale(const ibv_wc& completion) { push({completion, nullptr, 0}); }
  // For the entries of a work queue that is being destroyed: mlx5 removes them, Soft-RoCE does not.
  void forget(const slot_counts& source);
  void leave_behind(const slot_counts& source);
  void overrun();
  int poll(std::span<ibv_wc> out);
  void arm() { armed_ = true; }

  int users = 0;
  event_debt debt;
  std::vector<ibv_wc> late_entries;

 private:
  struct entry {
    ibv_wc completion;
    slot_counts* source;  // null once that is destroyed
    std::uint64_t frees_through;
  };

  void push(const entry& added);

  boost::circular_buffer<entry> entries_;
  bool armed_ = false;
  bool overrun_ = false;
};

void break_completion_channels();

// Entry points, through ibv_context::ops.
int poll_completions(ibv_cq* queue, int most, ibv_wc* out);
int arm_completions(ibv_cq* queue, int solicited_only);

}  // namespace stand_in
