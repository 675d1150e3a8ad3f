// Lets the library run an `op` of its own with no coroutine and no allocation.
#pragma once

#include <optional>
#include <utility>

#include <cordma/coro/core/op.hpp>

namespace cordma::detail {

// One operation at a time, of a kind that is never posted, so that cancelling ends it at once. Used
// on the strand; destroying it cancels.
template <class T>
class inner_operation : immovable {
 public:
  // It is called only for one that was not done when `start` returned, and may destroy this.
  explicit inner_operation(callback on_done) : on_done_(on_done) {}

  void start(op<T> lazy) { running_.emplace(std::move(lazy.plan_), on_done_); }
  bool is_started() const { return running_.has_value(); }
  bool is_done() const { return running_ && running_->is_done; }
  // Cancels it if it is not done; a result that is there wins. Another may then start.
  result<T> finish() {
    running_->stop();
    result<T> outcome = running_->take_result();
    running_.reset();
    return outcome;
  }

 private:
  class running final : plan_holder, public operation_of<T> {
   public:
    running(operation_plan&& plan, callback on_done)
        : plan_holder{std::move(plan)}, operation_of<T>(this->held_plan), on_done_(on_done) {
      is_done = this->begin(nullptr, false);
    }
    ~running() { stop(); }

    using operation_of<T>::take_result;
    void stop() {
      if (std::exchange(is_done, true)) return;
      this->cancel(errc::cancelled);
      this->leave_queue();
      this->leave_scheduler();
    }

    bool is_done = false;

   private:
    void resume() override {
      this->leave_scheduler();
      is_done = true;
      const callback tell = on_done_;
      tell();
    }
    void orphan() override { resume(); }

    callback on_done_;
  };

  callback on_done_;
  std::optional<running> running_;
};

}  // namespace cordma::detail
