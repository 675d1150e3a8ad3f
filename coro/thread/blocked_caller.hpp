#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include <cordma/coro/task/task.hpp>
#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// A thread that waits for one task.
class blocked_caller : immovable {
 public:
  // The task to spawn in place of `work`. Its destruction ends the wait, whether or not it has run.
  task<> watch(task<> work);
  // False if the work was destroyed before its end. Rethrows its exception.
  bool wait();

 private:
  struct waker {
    void operator()(blocked_caller* caller) const;
  };
  // In this order, so that the work is gone before the caller goes on.
  struct watched_work {
    std::unique_ptr<blocked_caller, waker> caller;
    task<> work;
  };

  static task<> run(watched_work given);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool work_ended_ = false;
  std::exception_ptr escaped_;
};

}  // namespace cordma::detail
