// How stop tokens reach operations.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/strand.hpp>

namespace cordma::detail {

class operation;

// For a std::stop_callback that passes a request on.
struct stop_forwarder {
  std::stop_source source;
  // It uses a copy, since what stops may destroy this.
  void operator()() const { std::stop_source(source).request_stop(); }
};

// A token that is stopped when any of those added is. It allocates only for a second one.
class any_stop_token {
 public:
  void add(const std::stop_token& added);
  const std::stop_token& token() const { return token_; }

 private:
  std::stop_token token_;
  std::shared_ptr<void> forwarders_;
};

// Cancels one operation at a time when a token is stopped. Registering with a token takes several
// atomic writes, so a task and the tasks that it awaits share one of these for all their
// operations.
class stop_relay : immovable {
 public:
  explicit stop_relay(any_stop_token given);
  ~stop_relay() { detach(); }

  const std::stop_token& token() const { return stop_.token(); }
  // For one who may keep a copy. Until then the token's source can be used for other work later.
  const std::stop_token& share_token() { return was_shared_ = true, token(); }
  bool was_shared() const { return was_shared_; }
  bool is_stopped() const { return fired_.load(std::memory_order_relaxed); }
  bool is_free() const { return watched_ == nullptr; }
  bool is_on(const strand& owner) const { return strand_.get() == &owner; }

  // Both on that strand. A stop that comes after the operation's own look at it is not missed.
  void watch(operation& pending, strand& owner) {
    if (!is_on(owner)) [[unlikely]] {
      return move_to(owner, pending);
    }
    watched_ = &pending;
  }
  void release() { watched_ = nullptr; }

 private:
  struct trigger {
    stop_relay* self;
    void operator()() const;
  };

  void move_to(strand& owner, operation& pending);
  void detach();
  void cancel_watched();

  any_stop_token stop_;
  operation* watched_ = nullptr;
  std::shared_ptr<strand> strand_;  // It changes only while nothing is registered with the token.
  job cancel_{callback::to<&stop_relay::cancel_watched>(this)};
  std::atomic<bool> fired_ = false;
  bool was_shared_ = false;
  std::optional<std::stop_callback<trigger>> on_stop_;
};

}  // namespace cordma::detail
