#pragma once

#include <chrono>
#include <string_view>

#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/flow/lifecycle.hpp>

namespace cordma::detail {

// Runs the lifecycle of a connection, or of a protocol above one, on its reactor. It holds those
// who await close(), bounds the closing and the grace of a cancelled operation, and keeps the
// reactor running meanwhile. Its owner says when all is delivered, and fails its own waiters. Used
// on the strand.
class close_driver : public lifecycle, immovable {
 public:
  struct limits {
    std::chrono::milliseconds close_timeout = std::chrono::milliseconds::max();
    std::chrono::milliseconds cancel_grace = std::chrono::milliseconds::max();
  };

  // `on_timeout` must end it, with `timeout_error`.
  close_driver(scheduler& owner, limits given, callback on_timeout)
      : scheduler_(owner), limits_(given), time_limit_(on_timeout) {}
  ~close_driver();

  // As those of lifecycle. After `end` the owner fails its waiters, and calls `complete_closers`.
  bool begin_closing(const error& refusal);
  bool end(const error& cause);
  void complete_closers() { closers_.finish_all(is_set(failure_) ? failure_ : loss()); }
  // For a close().
  void await_end(operation& closer);
  // Fails each close(), whether or not anything was lost. The first cause is kept.
  void fail_closing(const error& cause) {
    if (!is_set(failure_)) failure_ = cause;
  }
  void stop_timeout() { time_limit_.cancel(); }
  error timeout_error() const;

  // For a cancelled operation that is posted. Its alarm rings after cancel_grace.
  void begin_grace(operation& posted) const;
  std::string describe_grace() const;

  // Whether there is work that no operation waits for. A closing one is busy, an ended one is not.
  void set_busy(bool has_work) {
    if (const bool busy = is_closing() || (has_work && !has_ended()); busy != is_busy_) {
      is_busy_ = busy;
      scheduler_.busy_connections += busy ? 1 : -1;
    }
  }

 private:
  scheduler& scheduler_;
  limits limits_;
  timer time_limit_;
  operation_queue closers_;
  error failure_;
  bool is_busy_ = false;
};

}  // namespace cordma::detail
