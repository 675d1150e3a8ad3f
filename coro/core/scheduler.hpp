#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>

#include <cordma/coro/core/backend.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/base/callback.hpp>
#include <cordma/lib/base/list.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/base/timer.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

class scheduler;

// Has a function of the library's own called soon, but not within the call that asks. Destroying it
// withdraws the request. Used on the strand.
class deferred_call : runnable, immovable {
 public:
  explicit deferred_call(callback action) : action_(action) { run = call; }
  ~deferred_call() { cancel(); }

  void request(scheduler& owner);
  void cancel() {
    if (std::exchange(is_requested_, false)) unlink();
  }

 private:
  static void call(runnable& base);

  callback action_;
  bool is_requested_ = false;
};

// What the scheduler can destroy once the present turn or job is over.
class disposable : public list_hook<disposable>, immovable {
 public:
  virtual ~disposable() = default;
};

// A source of completions that is asked in every turn. A call may take it off the scheduler.
class poller : public list_hook<poller> {
 public:
  // True if there was any event.
  virtual bool poll() = 0;
  // Sends off the work of this turn.
  virtual void flush() = 0;
  // Whether more is likely to come soon.
  virtual bool wants_to_spin(time_point now) = 0;
  // True once a descriptor will announce whatever comes next.
  virtual bool ready_to_sleep() = 0;
  // The reactor is going away: close all, and leave the scheduler when that is done.
  virtual void close() = 0;

 protected:
  ~poller() = default;
};

error made_before_fork();

// What both reactors share: the order of a turn, timers and fairness. All of it is used on the
// strand, unless noted.
class scheduler final : public strand {
 public:
  // So many operations may finish at once in a row before their coroutine yields.
  static constexpr int operations_per_resume = 128;

  scheduler() { budget_ = full_budget_; }

  void attach(std::unique_ptr<backend> loop) { backend_ = std::move(loop); }
  backend& loop() const { return *backend_; }

  // For operations that belong to no object.
  const op_target target{this, this};

  // For operations and pollers.
  void enqueue(runnable& next) { ready_.push_back(next); }
  bool has_nothing_else_to_run() const {
    return is_empty(ready_) && is_empty(resuming_) && is_empty(continuing_) && !has_mail();
  }
  void yield() { budget_ = -1; }
  // Runs it straight after the present one, within the same budget and turn.
  void continue_with(runnable& next) { continuing_.push_back(next); }
  void run_next(runnable& next) { continuing_.push_front(next); }
  void add_waiting(operation& pending) { waiting_.push_back(pending); }
  // A waiter that is woken while the one before it is served shares that one's turn and budget.
  // Otherwise each turn would deliver only one message of a queue.
  void wake(runnable& next) { serving_&& spend_budget() ? continue_with(next) : enqueue(next); }
  void serve_queue(auto serve) {
    serving_ = true;
    serve();
    serving_ = false;
  }
  void dispose_of(disposable& done) {
    if (!done.is_linked()) to_destroy_.push_back(done);
  }
  void add(poller& source) { pollers_.push_back(source); }
  timer_queue& timers() { return timers_; }
  result<watch_id> watch(int fd, callback action, readiness wanted = readiness::readable);
  void unwatch(watch_id id);

  // Work that no operation waits for: connections that keep the loop running, and closing ones.
  std::size_t busy_connections = 0;
  std::size_t closing_connections = 0;
  // Operations whose waiters have yet to claim a message on their own executors.
  std::size_t open_offers = 0;

  // For backends.
  void on_readable(watch_id id);
  bool is_watched(watch_id id) { return watches_.find(id) != nullptr; }
  // Gives the number that it resumed. It reads the clock only at its end, off the way of the
  // messages; so call `read_clock` before the first of a row of turns.
  std::size_t turn();
  time_point read_clock() { return now_ = clock::now(); }
  time_point last_clock_reading() const { return now_; }
  bool ready_to_sleep(bool may_spin);
  time_point next_deadline();
  bool has_work() const;

  // An exception that leaves a user's code ends the turn, and waits here until the loop throws it.
  // Several wait only while reactor::run, which can throw just one, lets its tasks end.
  void report(std::exception_ptr escaped);
  void interrupt_turn(std::exception_ptr escaped);  // the same from within a turn
  bool has_exception() const { return static_cast<bool>(escaped_); }
  std::exception_ptr take_exception() { return escaped_ ? take_oldest_exception() : nullptr; }
  // Whether the host's loop should go on before the next turn, in place of a spin.
  bool should_yield_to_host() const { return has_exception() || open_offers != 0; }

  // From any thread. Ends all operations, and blocks while closing connections finish.
  void close();
  bool is_closed() const { return closed_.load(std::memory_order_acquire); }
  // `destroy_tasks` comes first. But a continuation that closes it may itself be one of the tasks,
  // so then their owner is kept until the turn has ended instead.
  callback destroy_tasks;
  std::weak_ptr<void> owner_of_tasks;
  std::shared_ptr<poller> file_ring;  // from the first operation on a file

  // Throws failure in a forked child, which must not touch the parent's queues.
  void require_own_process() const {
    if (is_inherited()) [[unlikely]] {
      throw failure(made_before_fork());
    }
  }

 private:
  struct watched {
    int fd;
    callback action;
  };

  void wake_reactor() override;
  void poll();
  std::exception_ptr take_oldest_exception();
  void destroy_disposed();
  void finish_closing_connections();

  std::unique_ptr<backend> backend_;
  unmanaged_list<runnable, run_queue> ready_, resuming_, continuing_;
  unmanaged_list<runnable, run_queue> waiting_;  // These are all operations.
  list<disposable, disposable> to_destroy_;
  list<poller, poller> pollers_;
  timer_queue timers_;
  slot_table<watched> watches_;
  time_point now_;
  bool spinning_ = false;
  bool in_turn_ = false;
  bool serving_ = false;
  std::shared_ptr<void> leftovers_;
  std::int64_t full_budget_ = operations_per_resume - 1;
  std::exception_ptr escaped_;
  std::list<std::exception_ptr> escaped_later_;
  std::atomic<bool> closed_ = false;
};

}  // namespace cordma::detail
