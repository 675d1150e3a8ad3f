#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace cordma::detail {

struct slot_run {
  std::size_t first = 0;
  std::size_t count = 0;
};

// Tracks which slots of a receive ring are lent. Runs of slots return in any order, but are
// refilled in the ring's order.
class ring_ledger {
 public:
  explicit ring_ledger(std::size_t slots) : returned_(slots) {}

  // The slots of the next frames. The run stops at the ring's end, and at a slot that is still
  // lent.
  slot_run next(std::size_t most) const {
    const std::size_t first = (oldest_ + lent_) % size();
    return {first, std::min({most, size() - lent_, size() - first})};
  }
  void lend(std::size_t count) { lent_ += count; }
  void take_back(slot_run run) { returned_[run.first] = run.count; }

  std::optional<slot_run> take_refillable() {
    const slot_run run{oldest_, std::exchange(returned_[oldest_], 0)};
    if (run.count == 0) return std::nullopt;
    oldest_ = (oldest_ + run.count) % size();
    lent_ -= run.count;
    return run;
  }

  std::size_t size() const { return returned_.size(); }

 private:
  std::vector<std::size_t> returned_;  // the length of each returned run, at its first slot
  std::size_t oldest_ = 0;
  std::size_t lent_ = 0;
};

}  // namespace cordma::detail
