#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <utility>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ticker.hpp>

namespace cordma::detail {

result<> ticker::open(watcher& descriptors, callback action) {
  timer_ = file_descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_) return from_errno("timerfd_create", errno);
  auto watch = descriptors.watch(timer_.get(), callback::to<&ticker::on_readable>(this));
  if (!watch) return watch.error();
  watch_ = std::move(*watch);
  action_ = action;
  return {};
}

void ticker::close() {
  watch_.reset();
  timer_ = {};
}

void ticker::set_running(bool running) {
  if (std::exchange(running_, running) == running) return;
  const timespec every{0, running ? std::chrono::nanoseconds(period).count() : 0};
  const itimerspec schedule{every, every};
  ::timerfd_settime(timer_.get(), 0, &schedule, nullptr);
}

void ticker::on_readable() {
  std::uint64_t ticks = 0;
  if (::read(timer_.get(), &ticks, sizeof ticks) > 0) action_();
}

}  // namespace cordma::detail
