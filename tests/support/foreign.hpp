#pragma once

#include <coroutine>
#include <exception>
#include <stop_token>
#include <utility>

namespace test {

// A coroutine type that is not cordma's: it starts at once, and its owner destroys it.
class foreign {
 public:
  struct promise_type {
    foreign get_return_object() { return foreign(handle::from_promise(*this)); }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
    std::stop_token get_stop_token() const { return stop.get_token(); }

    std::stop_source stop;
  };

  foreign(foreign&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  ~foreign() { destroy(); }

  bool done() const { return frame_.done(); }
  void request_stop() { frame_.promise().stop.request_stop(); }
  void destroy() {
    if (frame_) std::exchange(frame_, nullptr).destroy();
  }

 private:
  using handle = std::coroutine_handle<promise_type>;
  explicit foreign(handle frame) : frame_(frame) {}
  handle frame_;
};

}  // namespace test
