#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/coro/reactor/sync.hpp>
#include <cordma/coro/reactor/uring_reactor.hpp>
#include <cordma/coro/task/task.hpp>
#include <cordma/coro/thread/reactor_thread.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/thread/background_thread.hpp>

namespace cordma {
namespace {

using namespace detail;

void pin_this_thread(unsigned cpu) {
  constexpr unsigned most_sets = 64;  // A CPU beyond them leaves them empty, which is refused.
  std::vector<cpu_set_t> sets(std::min(cpu / CPU_SETSIZE + 1, most_sets));
  const std::size_t size = sets.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, sets.data());
  if (::sched_setaffinity(0, size, sets.data()) == 0) return;
  throw failure({errc::invalid_argument,
                 text("a reactor_thread cannot be pinned to CPU ", cpu,
                      "; choose one that sched_getaffinity or `taskset -cp PID` lists")});
}

// Blocks a thread until one task has ended.
class blocked_caller : immovable {
 public:
  // The task to spawn in place of `work`. Its destruction ends the wait, whether or not it has run.
  task<> watch(task<> work) {
    return run({std::unique_ptr<blocked_caller, waker>(this), std::move(work)});
  }

  // False if the work was destroyed before its end. Rethrows its exception.
  bool wait() {
    std::unique_lock lock(mutex_);
    strand::wait_reading_mail(changed_, lock, [this] { return woken_; });
    if (escaped_) std::rethrow_exception(escaped_);
    return work_ended_;
  }

 private:
  struct waker {
    // It notifies under the lock, since the caller destroys all this as soon as it has woken.
    void operator()(blocked_caller* caller) const {
      const std::lock_guard lock(caller->mutex_);
      caller->woken_ = true;
      caller->changed_.notify_one();
    }
  };
  // In this order, so that the work is gone before the caller goes on.
  struct watched_work {
    std::unique_ptr<blocked_caller, waker> caller;
    task<> work;
  };

  static task<> run(watched_work given) {
    try {
      task<> owned = std::move(given.work);
      co_await owned;
    } catch (...) {
      given.caller->escaped_ = std::current_exception();
    }
    given.caller->work_ended_ = true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool work_ended_ = false;
  std::exception_ptr escaped_;
};

}  // namespace

// The thread shares ownership of this state, so that a task may destroy the reactor_thread.
class reactor_thread::state : immovable {
 public:
  state(std::unique_ptr<cordma::reactor> given, const context_options& options)
      : loop(std::move(given)), context(*loop, options) {}

  // The thread's main function.
  void run(std::optional<unsigned> cpu) {
    own_thread_ = std::this_thread::get_id();
    std::exception_ptr escaped;
    try {
      if (cpu) pin_this_thread(*cpu);
      loop->run(stay_until_stopped());
    } catch (...) {
      escaped = std::current_exception();
    }
    stop.request_stop();
    change([&] {
      if (escaped) why_ = text(", as a spawned task threw: ", describe_exception(escaped));
      escaped_ = std::move(escaped);
    });
    // Nothing runs the reactor any more, so closing it releases the peers and callers that still
    // wait.
    get_scheduler().close();
    change([this] { ended_ = true; });
  }

  void wait_for_start() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return started_ || ended_; });
    if (started_) return;
    thread.join();
    std::rethrow_exception(escaped_);
  }

  // Gives the exception that stopped the thread, if one did.
  std::exception_ptr wait_for_end() {
    std::unique_lock lock(mutex_);
    strand::wait_reading_mail(changed_, lock, [this] { return ended_; });
    return escaped_;
  }

  // Spawns under the lock, so that an accepted task reaches the reactor before the reactor closes.
  result<> spawn_unless_stopping(task<>& work, std::stop_token token) {
    const std::lock_guard lock(mutex_);
    if (stop.stop_requested()) {
      return error(errc::cancelled, text("the reactor_thread has stopped", why_));
    }
    loop->spawn(std::move(work), std::move(token));
    return {};
  }

  result<> may_wait(const char* call) const {
    if (get_scheduler().is_inherited()) return made_before_fork();
    if (!is_own_thread()) return {};
    return error(errc::invalid_argument,
                 text(call,
                      " was called on the reactor_thread's own thread, where it would wait "
                      "for ever; a task there uses co_await"));
  }

  bool is_own_thread() const { return own_thread_ == std::this_thread::get_id(); }
  scheduler& get_scheduler() const { return *reactor_access::scheduler_of(*loop); }

  const std::unique_ptr<cordma::reactor> loop;
  cordma::context context;
  std::stop_source stop;
  std::thread thread;

 private:
  task<> stay_until_stopped() {
    change([this] { started_ = true; });
    const std::stop_token after_exception = *co_await current_stop_token();
    const std::stop_callback forward(after_exception, stop_forwarder{stop});
    event never_set(*loop);
    (void)co_await never_set.wait().stop_on(stop.get_token());
  }

  template <class Change>
  void change(Change apply) {
    const std::lock_guard lock(mutex_);
    apply();
    changed_.notify_all();
  }

  std::thread::id own_thread_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  bool started_ = false;
  bool ended_ = false;
  std::exception_ptr escaped_;
  std::string why_;
};

reactor_thread::reactor_thread(reactor_thread_options options)
    : reactor_thread(std::make_unique<uring_reactor>(), options) {}

reactor_thread::reactor_thread(std::unique_ptr<cordma::reactor> loop,
                               reactor_thread_options options) {
  if (!loop) throw failure({errc::invalid_argument, "reactor_thread was given a null reactor"});
  state_ = std::make_shared<state>(std::move(loop), options.context);
  const auto body = [shared = state_, cpu = options.cpu] { shared->run(cpu); };
  state_->thread = start_background_thread("a reactor", body).value();
  state_->wait_for_start();
}

reactor_thread::~reactor_thread() {
  if (state_->get_scheduler().is_inherited()) {
    keep_for_ever(state_);  // The thread is the parent's.
    return;
  }
  request_stop();
  if (state_->is_own_thread()) {
    state_->thread.detach();
    return;
  }
  state_->wait_for_end();
  state_->thread.join();
}

reactor& reactor_thread::reactor() const { return *state_->loop; }

context& reactor_thread::context() const { return state_->context; }

void reactor_thread::request_stop() { state_->stop.request_stop(); }

void reactor_thread::join() {
  state_->may_wait("join()").value();
  if (const auto escaped = state_->wait_for_end()) std::rethrow_exception(escaped);
}

result<> reactor_thread::run_and_wait(task<> work, std::stop_token token) {
  if (auto allowed = state_->may_wait("block_on()"); !allowed) return allowed;
  blocked_caller caller;
  task<> watched = caller.watch(std::move(work));
  if (auto taken = state_->spawn_unless_stopping(watched, std::move(token)); !taken) return taken;
  // From here on, another thread may destroy this.
  if (caller.wait()) return {};
  return error(errc::cancelled, "the reactor_thread stopped before the task could start");
}

}  // namespace cordma
