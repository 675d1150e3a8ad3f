#pragma once

#include <functional>
#include <memory>
#include <thread>

#include <cordma/lib/base/callback.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// The most rdmacm calls that the process has waiting at a time.
inline constexpr int most_background_calls = 1024;
// They count until all that they hold is released.
int background_calls_under_way();

// Makes an rdmacm call that may sleep, on a thread of its own. It is used on the strand.
class background_call : immovable {
 public:
  explicit background_call(callback on_return) : on_return_(on_return) {}
  // The call must have returned, or have been handed to `dispose_of`.
  ~background_call() { forget(); }

  // `on_return` follows on the strand, unless this fails. An earlier call must have had its event.
  result<> start(watcher& reactor, std::function<result<>()> call);
  bool is_running() const { return thread_.joinable(); }
  // After `on_return`.
  const error& failure() const { return failure_; }

  // Destroys the objects on another thread, once the call has returned, so that may sleep too.
  void dispose_of(std::shared_ptr<void> objects);

 private:
  struct outcome;

  void on_signal();
  void forget();

  callback on_return_;
  error failure_;
  std::shared_ptr<outcome> outcome_;
  watcher::subscription watch_;
  std::thread thread_;
};

}  // namespace cordma::detail
