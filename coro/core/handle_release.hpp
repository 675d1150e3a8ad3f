#pragma once

#include <memory>
#include <utility>

#include <cordma/coro/core/strand.hpp>

namespace cordma::detail {

// Lets any thread drop the handle of a shared state, of which this is a member, without waiting.
class handle_release : immovable {
 public:
  explicit handle_release(callback on_strand) : on_strand_(on_strand) {}

  // The state lives until its callback has returned.
  void begin(strand& sched, std::shared_ptr<void> state) {
    state_ = std::move(state);
    sched.dispatch(job_);
  }

 private:
  void run() {
    const std::shared_ptr<void> alive = std::move(state_);
    on_strand_();
  }

  callback on_strand_;
  std::shared_ptr<void> state_;
  job job_{callback::to<&handle_release::run>(this)};
};

}  // namespace cordma::detail
