#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tests/cost/channel_far_end.hpp"
#include "tests/cost/workloads.hpp"
#include "tests/raw_verbs/raw_end.hpp"

namespace cost {

// The peer of a workload, in plain verbs. It checks every byte that it gets, and never makes the
// measured end wait.
class far_end {
 public:
  explicit far_end(workload kind, option style = option::none);

  test::raw_end& end() { return end_; }
  // Where that lane's writes go, with the key of end().region().
  std::uint64_t target_of(std::size_t lane) { return slot(lane).addr; }

  // Does all that it can. It is called after each post of the measured end.
  void catch_up();
  std::uint64_t finished() const { return channel_ ? channel_->received() : finished_; }
  // Throws unless exactly so many sends or writes have come. Receives are checked where they come.
  void expect_total(std::uint64_t operations) const;

 private:
  ibv_sge slot(std::uint64_t index);
  void take_completions();
  void post_receives();
  void post_sends();
  void check_writes();

  workload kind_;
  test::raw_end end_;
  std::optional<channel_far_end> channel_;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  std::array<std::uint64_t, lanes> written_{};
};

}  // namespace cost
