#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>

#include "tests/cost/far_end.hpp"

namespace cost {

// The operations in each run of a workload. The first warms up, and the difference between the
// other two is free of what it takes to begin and end a run.
inline constexpr std::array<std::size_t, 3> run_lengths{3200, 16'000, 32'000};

// While it lives, the device's calls go through functions whose names begin with `uncounted_`,
// which callgrind is told to leave out. The far end does its work inside those too.
class meter {
 public:
  explicit meter(far_end& peer);
  meter(const meter&) = delete;
  meter& operator=(const meter&) = delete;
  ~meter();

  // Has callgrind write out the counts since the last run ended. Throws if the far end has missed
  // anything, or if the measured end has spun with nothing to do.
  void end_run(std::size_t operations);

 private:
  class aside;

  static int uncounted_post_send(ibv_qp* pair, ibv_send_wr* chain, ibv_send_wr** refused);
  static int uncounted_post_recv(ibv_qp* pair, ibv_recv_wr* chain, ibv_recv_wr** refused);
  static int uncounted_poll_cq(ibv_cq* queue, int most, ibv_wc* entries);
  void intercept();
  void after_post();

  static inline meter* current_ = nullptr;
  far_end& peer_;
  ibv_context_ops& table_;
  ibv_context_ops devices_own_;
  std::size_t operations_ = 0;
  int empty_polls_in_a_row_ = 0;
  bool has_idled_ = false;
};

}  // namespace cost
