#include <exception>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/reactor/sync.hpp>
#include <cordma/coro/reactor/task_group.hpp>

namespace cordma {

struct task_group::state {
  explicit state(reactor& owner)
      : loop(owner), loop_scheduler(detail::reactor_access::scheduler_of(owner)), emptied(owner) {}

  static task<> supervise(std::shared_ptr<state> group, task<> work) {
    std::exception_ptr escaped;
    try {
      task<> owned = std::move(work);  // so that its frame is gone before join() ends
      co_await owned;
    } catch (...) {
      escaped = std::current_exception();
    }
    if (!group->loop_scheduler->is_current()) co_await group->loop.schedule();
    if (--group->running == 0) group->emptied.set();
    if (escaped && group->abandoned) std::rethrow_exception(escaped);
    if (!group->first_exception) group->first_exception = escaped;
  }

  static task<> join(std::shared_ptr<state> group) {
    group->loop_scheduler->expect_own_thread("task_group::join");
    const std::stop_token inherited = *co_await current_stop_token();
    const std::stop_callback forward(inherited, detail::stop_forwarder{group->stop});
    while (group->running != 0) {
      group->emptied.reset();
      if (!co_await group->emptied.wait().shielded()) break;
    }
    if (auto escaped = std::exchange(group->first_exception, nullptr)) {
      std::rethrow_exception(escaped);
    }
  }

  reactor& loop;
  std::shared_ptr<detail::scheduler> loop_scheduler;  // A task may have destroyed the reactor.
  event emptied;
  std::stop_source stop;
  std::size_t running = 0;
  std::exception_ptr first_exception;
  bool abandoned = false;
};

task_group::task_group(reactor& loop) : state_(std::make_shared<state>(loop)) {}

task_group::~task_group() {
  state_->loop_scheduler->expect_own_thread("~task_group");
  state_->abandoned = true;
  request_stop();
}

void task_group::spawn(task<> work) {
  state_->loop_scheduler->expect_own_thread("task_group::spawn");
  ++state_->running;
  state_->loop.spawn(state::supervise(state_, std::move(work)), state_->stop.get_token());
}

void task_group::request_stop() { state_->stop.request_stop(); }

task<> task_group::join() { return state::join(state_); }

}  // namespace cordma
