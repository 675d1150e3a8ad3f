#include <cordma/coro/reactor/sync.hpp>

namespace cordma {

using namespace detail;

wait_queue::~wait_queue() {
  scheduler_->call([this] { fail_all(waiters_, errc::cancelled); });
}

void event::set() {
  scheduler_->call([this] {
    set_ = true;
    while (!waiters_.empty()) waiters_.front().succeed();
  });
}

void event::reset() {
  scheduler_->call([this] { set_ = false; });
}

op<void> event::wait() {
  static constexpr operation_kind kind{"wait", start_on<event, &event::start_wait>};
  return op<void>({kind, scheduler_.get(), this});
}

void event::start_wait(operation& started) {
  if (set_) return started.succeed();
  waiters_.push_back(started);
}

op<void> semaphore::acquire() {
  static constexpr operation_kind kind{"acquire", start_on<semaphore, &semaphore::start_acquire>};
  return op<void>({kind, scheduler_.get(), this});
}

void semaphore::start_acquire(operation& started) {
  if (count_ == 0) return waiters_.push_back(started);
  --count_;
  started.succeed();
}

void semaphore::release() {
  scheduler_->call([this] {
    if (waiters_.empty()) {
      ++count_;
    } else {
      waiters_.front().succeed();
    }
  });
}

}  // namespace cordma
