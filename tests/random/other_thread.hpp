#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace test {

// Makes, in order, the calls that may come from any thread.
class other_thread {
 public:
  ~other_thread() { run({}); }

  void run(std::function<void()> call) {
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    changed_.notify_one();
  }
  // The last owner destroys it, so give up yours.
  void destroy(std::shared_ptr<void> object) {
    run([object = std::move(object)]() mutable { object.reset(); });
  }

 private:
  std::function<void()> next_call() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !calls_.empty(); });
    std::function<void()> next = std::move(calls_.front());
    calls_.pop_front();
    return next;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> calls_;
  std::jthread thread_{[this] {
    while (const auto call = next_call()) call();
  }};
};

}  // namespace test
