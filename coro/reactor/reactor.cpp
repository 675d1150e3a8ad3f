#include <fcntl.h>

#include <cerrno>

#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/reactor/task_registry.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/error/misuse.hpp>

namespace cordma {
namespace {

using namespace detail;

void succeed(operation& pending) { pending.succeed(); }

constexpr operation_kind scheduling{
    .name = "schedule",
    .start =
        [](operation& started) {
          started.get_scheduler().yield();
          started.succeed();
        },
    .inherits_stop = false,
    .changes_thread = true,
};

constexpr operation_kind sleeping{
    .name = "sleep_for",
    .start =
        [](operation& started) {
          started.set_alarm(after(clock::now(), started.arguments<std::chrono::nanoseconds>()));
        },
    .on_alarm = succeed,
};

void on_readable(operation* pending) {
  pending->get_scheduler().unwatch(pending->progress.ticket);
  pending->succeed();
}

void start_watching(operation& started) {
  const int fd = started.arguments<int>();
  if (::fcntl(fd, F_GETFD) < 0) return started.fail(from_errno("fcntl", errno));
  const auto id = started.get_scheduler().watch(fd, callback::to<on_readable>(&started));
  if (!id) return started.fail(id.error());
  started.progress.ticket = *id;
}

constexpr operation_kind watching{
    .name = "readable",
    .start = start_watching,
    .cancel =
        [](operation& pending, urgency how) {
          pending.get_scheduler().unwatch(pending.progress.ticket);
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

op<void> reactor::schedule() { return op<void>({scheduling, scheduler_.get(), nullptr}); }

op<void> reactor::sleep_for(std::chrono::nanoseconds delay) {
  operation_plan plan(sleeping, scheduler_.get(), nullptr);
  plan.set_arguments(delay);
  return op<void>(std::move(plan));
}

op<void> reactor::readable(int fd) {
  operation_plan plan(watching, scheduler_.get(), nullptr);
  plan.set_arguments(fd);
  return op<void>(std::move(plan));
}

}  // namespace cordma
