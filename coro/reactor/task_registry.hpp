#pragma once

#include <exception>
#include <stop_token>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/task/task.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/list.hpp>

namespace cordma::detail {

// The tasks that a reactor owns.
class task_registry : immovable {
 public:
  explicit task_registry(scheduler& owner);
  ~task_registry();

  // From any thread.
  void spawn(task<> work, std::stop_token token);

  // Runs the loop as reactor::run describes.
  void run(task<> main);
  bool is_running() const { return running_; }

 private:
  class member;

  bool run_is_over();
  void destroy_all();

  scheduler& scheduler_;
  list<member, task_registry> members_;
  const member* main_ = nullptr;
  bool running_ = false;
  bool stopping_ = false;
  std::exception_ptr escaped_;
};

}  // namespace cordma::detail
