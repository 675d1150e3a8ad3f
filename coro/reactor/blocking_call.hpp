#pragma once

#include <memory>
#include <utility>

#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/thread/thread_pool.hpp>

namespace cordma::detail {

// One call on a pool's thread, whose end is reported on the strand. It is used there.
class blocking_call final : public pool_job {
 public:
  // The call lives until `on_end` has been called, or it was given up.
  static result<blocking_call*> start(strand& owner, pool_purpose purpose, callback work,
                                      callback on_end) {
    const auto made = std::make_shared<blocking_call>(owner, work, on_end);
    if (auto queued = made->submit(purpose); !queued) return queued.error();
    made->until_reported_ = made;
    return made.get();
  }
  blocking_call(strand& owner, callback work, callback on_end)
      : owner_(owner.shared_from_this()), work_(work), on_end_(on_end) {}

  // False if it has begun, and so goes on.
  bool try_to_give_up() {
    if (!withdraw()) return false;
    std::exchange(until_reported_, nullptr).reset();
    return true;
  }
  // Blocks for as long as it runs.
  void give_up(callback meanwhile = {}) {
    if (try_to_give_up()) return;
    const std::shared_ptr<pool_job> alive = shared_from_this();
    on_end_ = callback::nothing();
    wait(meanwhile);
  }

 private:
  void run() override { work_(); }
  void announce_end() override { owner_->dispatch(report_); }
  void report() {
    const std::shared_ptr<blocking_call> alive = std::move(until_reported_);
    on_end_();
  }

  std::shared_ptr<strand> owner_;
  callback work_, on_end_;
  std::shared_ptr<blocking_call> until_reported_;  // itself
  job report_{callback::to<&blocking_call::report>(this)};
};

}  // namespace cordma::detail
