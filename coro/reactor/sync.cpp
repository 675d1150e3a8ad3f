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

struct semaphore::return_address {
  std::shared_ptr<strand> owner;
  semaphore* source;  // null once that is destroyed
};

semaphore::permit::~permit() {
  if (!owner_) return;
  owner_->owner->call([this] {
    if (owner_->source != nullptr) owner_->source->release();
  });
}

semaphore::~semaphore() {
  strand_->call([this] {
    while (count_ != 0 && !waiters_.empty()) admit(waiters_.front());
    if (own_address_) own_address_->source = nullptr;
  });
}

op<void> semaphore::acquire() {
  static constexpr op_type type{.name = "acquire",
                                .start = on_target<&semaphore::start_acquire>,
                                .serve = on_target<&semaphore::serve>};
  return {type, target_, /*wants a permit*/ false};
}

op<semaphore::permit> semaphore::hold() {
  static constexpr op_type type{.name = "hold",
                                .start = on_target<&semaphore::start_acquire>,
                                .serve = on_target<&semaphore::serve>};
  return {type, target_, /*wants a permit*/ true};
}

void semaphore::admit(operation& first) {
  --count_;
  if (!first.request<bool>()) return first.succeed();
  if (!own_address_) own_address_ = std::make_shared<return_address>(return_address{strand_, this});
  first.succeed(permit(own_address_));
}

void semaphore::start_acquire(operation& started) {
  waiters_.push_back(started);
  serve();
}

void semaphore::serve() {
  while (count_ != 0 && !waiters_.empty() && waiters_.front().claim()) admit(waiters_.front());
}

void semaphore::release() {
  strand_->call([this] {
    ++count_;
    serve();
  });
}

}  // namespace cordma
