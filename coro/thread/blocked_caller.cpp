#include <utility>

#include <cordma/coro/thread/blocked_caller.hpp>

namespace cordma::detail {

task<> blocked_caller::watch(task<> work) {
  return run({std::unique_ptr<blocked_caller, waker>(this), std::move(work)});
}

task<> blocked_caller::run(watched_work given) {
  try {
    task<> owned = std::move(given.work);
    co_await owned;
  } catch (...) {
    given.caller->escaped_ = std::current_exception();
  }
  given.caller->work_ended_ = true;
}

// It notifies under the lock, since the caller destroys all this as soon as it has woken.
void blocked_caller::waker::operator()(blocked_caller* caller) const {
  const std::lock_guard lock(caller->mutex_);
  caller->woken_ = true;
  caller->changed_.notify_one();
}

bool blocked_caller::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return woken_; });
  if (escaped_) std::rethrow_exception(escaped_);
  return work_ended_;
}

}  // namespace cordma::detail
