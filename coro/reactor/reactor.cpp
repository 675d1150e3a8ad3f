#include <fcntl.h>

#include <atomic>
#include <cerrno>
#include <exception>
#include <stop_token>
#include <utility>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/reactor/reactor.hpp>
#include <cordma/coro/task/task.hpp>
#include <cordma/lib/base/exit.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/base/list.hpp>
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

void on_ready(operation* pending) {
  pending->get_scheduler().unwatch(pending->progress<watch_id>());
  pending->succeed();
}

template <readiness Wanted>
void start_watching(operation& started) {
  const int fd = started.request<int>();
  if (::fcntl(fd, F_GETFD) < 0) return started.fail(from_errno("fcntl", errno));
  const auto id = started.get_scheduler().watch(fd, callback::to<on_ready>(&started), Wanted);
  if (!id) return started.fail(id.error());
  started.make_progress<watch_id>() = *id;
}

template <readiness Wanted>
constexpr op_type watching_type{
    .name = Wanted == readiness::readable ? "readable" : "writable",
    .start = start_watching<Wanted>,
    .cancel =
        [](operation& pending, urgency how) {
          pending.get_scheduler().unwatch(pending.progress<watch_id>());
          stop_waiting(pending, how);
        },
};

}  // namespace

// The tasks that a reactor owns.
class detail::task_registry : immovable {
 public:
  explicit task_registry(scheduler& owner) : scheduler_(owner) {
    owner.destroy_tasks = callback::to<&task_registry::destroy_all>(this);
  }

  // What is left was spawned after the scheduler closed.
  ~task_registry() { destroy_all(); }

  // From any thread.
  void spawn(task<> work, std::stop_token token) {
    task_access::require_frame(work);
    (new member(*this, std::move(work), std::move(token)))->submit();
  }

  // Runs the loop as reactor::run describes.
  void run(task<> main) {
    task_access::require_frame(main);
    scheduler_.require_own_process();
    if (!scheduler_.loop().can_run()) {
      throw failure({errc::unsupported, "run() cannot drive this executor; use async_run"});
    }
    bool refused = false;
    scheduler_.call([&] {
      refused = running_ || scheduler_.is_closed();
      if (refused) return;
      running_ = true;
      auto* first = new member(*this, std::move(main), {});
      main_ = first;
      first->submit();
    });
    if (refused) {
      throw failure(
          {errc::invalid_argument, "run() on a reactor that is running or has shut down"});
    }
    if (!std::exchange(has_run_, true)) watch_for_exit();
    const strand::residence resident(scheduler_);
    scheduler_.loop().run([this] { return run_is_over(); });
    if (escaped_) std::rethrow_exception(std::exchange(escaped_, nullptr));
  }

  bool is_running() const { return running_; }

 private:
  // One spawned task. It passes through the scheduler twice: to start, and to be destroyed on the
  // reactor's thread.
  class member final : public list_hook<task_registry>, task_observer, immovable {
   public:
    member(task_registry& owner, task<> work, std::stop_token token)
        : owner_(owner),
          forward_stop_(std::move(token), stop_forwarder{stop_}),
          work_(std::move(work)) {}
    ~member() {
      if (owner_.main_ == this) owner_.main_ = nullptr;
    }

    void submit() { owner_.scheduler_.dispatch(arrival_); }
    void request_stop() { stop_.request_stop(); }

   private:
    void arrive() {
      if (!started_) owner_.members_.push_back(*this);
      if (!owner_.scheduler_.is_closed()) turn_.request(owner_.scheduler_);
    }

    void take_turn() {
      if (owner_.scheduler_.is_closed()) return;  // The registry destroys it.
      if (!std::exchange(started_, true)) {
        if (owner_.stopping_) request_stop();
        return task_access::start(work_, token_, *this);
      }
      std::exception_ptr escaped = task_access::exception_of(work_);
      // In run(), the first exception stops the other tasks, and theirs only follow from that.
      if (escaped && owner_.is_failing()) escaped = nullptr;
      unlink();  // first, as the task's frame may own the reactor
      delete this;
      if (escaped) std::rethrow_exception(escaped);
    }

    std::coroutine_handle<> on_task_end() noexcept override {
      submit();
      return nullptr;
    }

    task_registry& owner_;
    job arrival_{callback::to<&member::arrive>(this)};
    deferred_call turn_{callback::to<&member::take_turn>(this)};
    std::stop_source stop_;
    std::stop_token token_ = stop_.get_token();
    std::stop_callback<stop_forwarder> forward_stop_;
    bool started_ = false;
    task<> work_;
  };

  bool is_failing() const { return running_ && (escaped_ || scheduler_.has_exception()); }

  bool run_is_over() {
    if (main_ != nullptr && !scheduler_.has_exception()) [[likely]] {
      return false;
    }
    if (!escaped_) escaped_ = scheduler_.take_exception();
    if (!stopping_ && (main_ == nullptr || escaped_)) {
      stopping_ = true;
      for (member& each : members_) each.request_stop();
    }
    if (!members_.empty() || scheduler_.closing_connections != 0) return false;
    running_ = stopping_ = false;
    return true;
  }

  // Newest first, as a task tends to borrow from the one that spawned it.
  void destroy_all() {
    while (!members_.empty()) {
      member& newest = members_.back();
      members_.pop_back();
      delete &newest;
    }
  }

  scheduler& scheduler_;
  list<member, task_registry> members_;
  const member* main_ = nullptr;
  std::atomic<bool> running_ = false;
  bool has_run_ = false;
  bool stopping_ = false;
  std::exception_ptr escaped_;
};

reactor::reactor()
    : scheduler_(std::make_shared<scheduler>()),
      tasks_(std::make_shared<task_registry>(*scheduler_)) {
  scheduler_->owner_of_tasks = tasks_;
}

// The scheduler closes while the task registry still exists, since a task's destructors may spawn.
reactor::~reactor() {
  if (tasks_->is_running() && !scheduler_->is_inherited()) {
    if (!is_exiting()) {
      report_misuse("a reactor was destroyed before its run() had returned");
    } else if (!scheduler_->is_current()) {  // Its thread runs on until the process has ended.
      keep_for_ever(scheduler_);
      keep_for_ever(tasks_);
      return;
    }
  }
  scheduler_->close();
}

void reactor::run_to_end(task<> main) { tasks_->run(std::move(main)); }

void reactor::spawn(task<> work, std::stop_token token) {
  tasks_->spawn(std::move(work), std::move(token));
}

op<void> detail::schedule_on(scheduler& owner) {
  return op<void>(schedule_type, owner.target).shielded();
}

op<void> reactor::schedule() { return schedule_on(*scheduler_); }

op<void> reactor::sleep_for(std::chrono::nanoseconds delay) {
  return {sleep_type, scheduler_->target, delay};
}

op<void> reactor::readable(int fd) {
  return {watching_type<readiness::readable>, scheduler_->target, fd};
}

op<void> reactor::writable(int fd) {
  return {watching_type<readiness::writable>, scheduler_->target, fd};
}

// An inherited stop is left to the task, which then ends in its own way.
task<bool> reactor::ends_within(task<> work, std::chrono::nanoseconds limit) {
  const std::stop_token inherited = *co_await current_stop_token();
  const auto first =
      co_await when_any(std::move(work).stop_on(inherited), sleep_for(limit)).shielded();
  co_return first.index() == 0;
}

void detail::spawn_on(scheduler& owner, task<> work, std::stop_token token) {
  if (const auto tasks = std::static_pointer_cast<task_registry>(owner.owner_of_tasks.lock())) {
    tasks->spawn(std::move(work), std::move(token));
  }
}

}  // namespace cordma
