#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/reactor/sync.hpp>

namespace cordma {

using namespace detail;

wait_queue::wait_queue(reactor& loop, void* self)
    : strand_(reactor_access::scheduler_of(loop)), target_{strand_.get(), self} {}

wait_queue::~wait_queue() {
  strand_->call([this] { waiters_.finish_all(errc::cancelled); });
}

void event::set() {
  strand_->call([this] {
    set_ = true;
    waiters_.finish_all();
  });
}

void event::reset() {
  strand_->call([this] { set_ = false; });
}

op<void> event::wait() {
  static constexpr op_type type{"wait", on_target<&event::start_wait>};
  return {type, target_};
}

void event::start_wait(operation& started) {
  set_ ? started.succeed() : waiters_.push_back(started);
}

semaphore::~semaphore() {
  strand_->call([this] {
    for (; count_ != 0 && !waiters_.empty(); --count_) waiters_.front().succeed();
  });
}

op<void> semaphore::acquire() {
  static constexpr op_type type{.name = "acquire",
                                .start = on_target<&semaphore::start_acquire>,
                                .serve = on_target<&semaphore::serve>};
  return {type, target_};
}

void semaphore::start_acquire(operation& started) {
  waiters_.push_back(started);
  serve();
}

void semaphore::serve() {
  for (; count_ != 0 && !waiters_.empty() && waiters_.front().claim(); --count_) {
    waiters_.front().succeed();
  }
}

void semaphore::release() {
  strand_->call([this] {
    ++count_;
    serve();
  });
}

}  // namespace cordma
