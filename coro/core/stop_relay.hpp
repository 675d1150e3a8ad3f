#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/strand.hpp>

namespace cordma::detail {

class operation;

// Cancels one operation at a time when a token is stopped. Registering with a token takes several
// atomic writes, so a task and the tasks that it awaits share one of these for all their
// operations.
class stop_relay : immovable {
 public:
  explicit stop_relay(std::stop_token token) : token_(std::move(token)) {}
  ~stop_relay() {
    if (scheduler_) detach();
  }

  const std::stop_token& token() const { return token_; }
  bool is_free() const { return watched_ == nullptr; }

  // Both on `sched`. A stop that comes after the operation's own look at the token is not missed.
  void watch(operation& pending, strand& sched) {
    if (scheduler_.get() != &sched) [[unlikely]] {
      return move_to(sched, pending);
    }
    watched_ = &pending;
  }
  void release() { watched_ = nullptr; }

 private:
  struct trigger {
    stop_relay* self;
    void operator()() const;
  };

  void move_to(strand& sched, operation& pending);
  void detach();
  void cancel_watched();

  std::stop_token token_;
  operation* watched_ = nullptr;
  std::shared_ptr<strand> scheduler_;
  job cancel_{callback::to<&stop_relay::cancel_watched>(this)};
  std::atomic<bool> fired_ = false;
  std::optional<std::stop_callback<trigger>> on_stop_;
};

}  // namespace cordma::detail
