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

// Which slots of a ring are lent. Runs come back in any order, but are filled again in the ring's.
class ring_ledger {
 public:
  explicit ring_ledger(std::size_t slots) : returned_(slots) {}

  // Where the next frames are to be found: it stops at the ring's end, and at what is still lent.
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
  std::vector<std::size_t> returned_;  // the length of a run that is back, at its first slot
  std::size_t oldest_ = 0;
  std::size_t lent_ = 0;
};

}  // namespace cordma::detail
