// Lets the library run an `op` of its own with no coroutine and no allocation.
#pragma once

#include <optional>
#include <utility>

#include <cordma/coro/core/op.hpp>

namespace cordma::detail {

// One operation at a time, of a type that is never posted, so that cancelling ends it at once. Used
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
  struct running final : operation_of<T> {
    running(op_plan&& plan, callback done) : operation_of<T>(std::move(plan)), on_done(done) {
      is_done = this->begin(waiter::library, nullptr, on_turn);
    }
    ~running() {
      stop();
      this->retire();
    }

    using operation_of<T>::take_result;
    void stop() {
      this->cancel(errc::cancelled);
      this->abandon();
    }
    static void on_turn(runnable& base) {
      auto& self = static_cast<running&>(base);
      self.is_done = self.take_turn();
      callback{self.on_done}();
    }

    callback on_done;
    bool is_done = false;
  };

  callback on_done_;
  std::optional<running> running_;
};

}  // namespace cordma::detail
