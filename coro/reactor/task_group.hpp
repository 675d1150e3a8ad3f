#pragma once

#include <memory>

#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/task/task.hpp>

namespace cordma {

// Tasks that are stopped and awaited together. It is used on the reactor's thread.
class task_group {
 public:
  explicit task_group(reactor& loop);
  task_group(const task_group&) = delete;
  task_group& operator=(const task_group&) = delete;
  // Stops what is left, which the reactor then owns: it does not wait.
  ~task_group();

  // The task starts in the reactor's next turn.
  void spawn(task<> work);
  // Also stops tasks that are spawned later.
  void request_stop();
  // Ends when no task is left, and rethrows the first exception. Stopping it stops the tasks, and
  // it still waits for them.
  task<> join();

 private:
  struct state;
  std::shared_ptr<state> state_;
};

}  // namespace cordma
