#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/rpc/server.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

using rpc_handler = std::function<task<>(rpc::request)>;

// Runs one handler after another. It keeps its stop source from each to the next where nobody can
// tell, which spares a call an allocation and several atomic writes. Its functions run a user's
// code, and so are for a turn.
class handler_task final : task_observer, immovable {
 public:
  // `on_end` is a job, for a handler that ends after `start` has returned.
  handler_task(strand& owner, callback on_end) : strand_(owner), on_end_(on_end) {}

  void start(const rpc_handler& handler, rpc::request call) {
    if (!relay_ || relay_->is_stopped() || relay_->was_shared()) renew_stop_source();
    has_ended_ = false;
    is_starting_ = true;
    try {
      task_access::start(work_.emplace(handler(std::move(call))), *relay_, *this);
    } catch (...) {
      thrown_ = std::current_exception();
      work_.reset();
      has_ended_ = true;
    }
    is_starting_ = false;
  }
  void request_stop() { std::stop_source(stop_).request_stop(); }

  bool has_ended() const { return has_ended_; }
  // Once it has ended: what its exception says, if it threw.
  std::optional<std::string> complaint() const {
    const std::exception_ptr thrown = work_ ? task_access::exception_of(*work_) : thrown_;
    if (!thrown) return std::nullopt;
    return describe_exception(thrown);
  }
  void destroy_frame() {
    work_.reset();
    thrown_ = nullptr;
    if (!has_ended_) strand_.withdraw(end_job_);
  }

 private:
  void renew_stop_source() {
    relay_.reset();
    stop_ = {};
    any_stop_token token;
    token.add(stop_.get_token());
    relay_.emplace(std::move(token));
  }

  std::coroutine_handle<> on_task_end() noexcept override {
    strand_.dispatch(end_job_);
    return nullptr;
  }
  void record_end() {
    has_ended_ = true;
    if (!is_starting_) on_end_();
  }

  strand& strand_;
  callback on_end_;
  job end_job_{callback::to<&handler_task::record_end>(this)};
  std::stop_source stop_{std::nostopstate};
  std::optional<stop_relay> relay_;
  std::optional<task<>> work_;
  std::exception_ptr thrown_;  // by a handler that is no coroutine
  bool is_starting_ = false;
  bool has_ended_ = true;
};

}  // namespace cordma::detail
