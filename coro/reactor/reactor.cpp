#include <fcntl.h>

#include <cerrno>

#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/reactor/task_registry.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/error/misuse.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr op_type schedule_type{
    .name = "schedule",
    .start =
        [](operation& started) {
          started.get_scheduler().yield();
          started.succeed();
        },
    .changes_thread = true,
};

constexpr op_type sleep_type{
    .name = "sleep_for",
    .start =
        [](operation& started) {
          started.set_alarm(after(clock::now(), started.request<std::chrono::nanoseconds>()));
        },
    .on_alarm = [](operation& pending) { pending.succeed(); },
};

void on_readable(operation* pending) {
  pending->get_scheduler().unwatch(pending->progress<watch_id>());
  pending->succeed();
}

void start_watching(operation& started) {
  const int fd = started.request<int>();
  if (::fcntl(fd, F_GETFD) < 0) return started.fail(from_errno("fcntl", errno));
  const auto id = started.get_scheduler().watch(fd, callback::to<on_readable>(&started));
  if (!id) return started.fail(id.error());
  started.make_progress<watch_id>() = *id;
}

constexpr op_type readable_type{
    .name = "readable",
    .start = start_watching,
    .cancel =
        [](operation& pending, urgency how) {
          pending.get_scheduler().unwatch(pending.progress<watch_id>());
          stop_waiting(pending, how);
        },
};

}  // namespace

reactor::reactor()
    : scheduler_(std::make_shared<scheduler>()),
      tasks_(std::make_shared<task_registry>(*scheduler_)) {
  scheduler_->owner_of_tasks = tasks_;
}

// Closing comes while the roster is whole, since a task's destructors may still spawn.
reactor::~reactor() {
  if (tasks_->is_running() && !scheduler_->is_inherited()) {
    report_misuse("a reactor was destroyed before its run() had returned");
  }
  scheduler_->close();
}

void reactor::run_to_end(task<> main) { tasks_->run(std::move(main)); }

void reactor::spawn(task<> work, std::stop_token token) {
  tasks_->spawn(std::move(work), std::move(token));
}

op<void> reactor::schedule() { return op<void>(schedule_type, scheduler_->target).shielded(); }

op<void> reactor::sleep_for(std::chrono::nanoseconds delay) {
  return {sleep_type, scheduler_->target, delay};
}

op<void> reactor::readable(int fd) { return {readable_type, scheduler_->target, fd}; }

}  // namespace cordma
