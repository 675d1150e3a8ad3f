#include <atomic>
#include <stop_token>

#include <cordma/coro/task/when.hpp>

namespace cordma {
namespace {

using detail::task_access;

bool is_cancellation(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const failure& problem) {
    return problem.cause() == errc::cancelled;
  } catch (...) {
    return false;
  }
}

// Runs children side by side. They may end on different threads.
class fan_out : detail::immovable {
 public:
  fan_out(std::vector<task<>> children, const std::stop_token& inherited, bool first_stops_rest)
      : forward_stop_(inherited, detail::stop_forwarder{stop_}),
        first_stops_rest_(first_stops_rest),
        remaining_(children.size() + 1) {
    children_.reserve(children.size());
    for (task<>& work : children) {
      task_access::require_frame(work);
      children_.emplace_back(*this, std::move(work));
    }
  }

  // Separate, since GCC copies an awaiter that is named.
  struct awaiter : std::suspend_always {
    fan_out& all;
    bool await_suspend(std::coroutine_handle<> parent) { return all.start(parent); }
  };
  awaiter run() { return {{}, *this}; }

  std::size_t first_to_end() const {
    if (const child* failed = first_failed_) {
      std::rethrow_exception(task_access::exception_of(failed->work));
    }
    return static_cast<std::size_t>(first_ended_.load() - children_.data());
  }

 private:
  struct child final : detail::task_observer {
    child(fan_out& all, task<> given) : owner(all), work(std::move(given)) {}
    std::coroutine_handle<> on_task_end() noexcept override { return owner.on_end(*this); }

    fan_out& owner;
    task<> work;
  };

  // The extra count keeps the parent from resuming while children are still being started.
  bool start(std::coroutine_handle<> parent) {
    parent_ = parent;
    for (child& each : children_) task_access::start(each.work, token_, each);
    return --remaining_ != 0;
  }

  std::coroutine_handle<> on_end(const child& ended) {
    const auto claim = [&](std::atomic<const child*>& first) {
      const child* nobody = nullptr;
      return first.compare_exchange_strong(nobody, &ended);
    };
    const bool is_first = claim(first_ended_);
    const std::exception_ptr thrown = task_access::exception_of(ended.work);
    if (thrown && (is_first || !first_stops_rest_ || !is_cancellation(thrown)))
      claim(first_failed_);
    if (is_first && first_stops_rest_) stop_.request_stop();
    return --remaining_ == 0 ? parent_ : nullptr;
  }

  std::stop_source stop_;
  std::stop_token token_ = stop_.get_token();
  std::stop_callback<detail::stop_forwarder> forward_stop_;
  bool first_stops_rest_;
  std::atomic<std::size_t> remaining_;
  std::atomic<const child*> first_ended_ = nullptr;
  std::atomic<const child*> first_failed_ = nullptr;
  std::coroutine_handle<> parent_;
  std::vector<child> children_;
};

task<std::size_t> run_side_by_side(std::vector<task<>> children, bool first_stops_rest) {
  const std::stop_token inherited = *co_await current_stop_token();
  fan_out all(std::move(children), inherited, first_stops_rest);
  co_await all.run();
  co_return all.first_to_end();
}

}  // namespace

task<> when_all(std::vector<task<>> children) {
  if (!children.empty()) co_await run_side_by_side(std::move(children), false);
}

task<std::size_t> when_any(std::vector<task<>> children) {
  if (children.empty()) throw failure({errc::invalid_argument, "when_any needs a task"});
  co_return co_await run_side_by_side(std::move(children), true);
}

}  // namespace cordma
