#include <poll.h>

#include <algorithm>
#include <vector>

#include <cordma/coro/core/scheduler.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>

namespace cordma::detail {

error made_before_fork() {
  return {errc::invalid_argument,
          "the reactor was made before a fork; a child must make its own reactor and context"};
}

void deferred_call::request(scheduler& owner) {
  if (!std::exchange(is_requested_, true)) owner.enqueue(*this);
}

void deferred_call::call(runnable& base) {
  auto& self = static_cast<deferred_call&>(base);
  self.is_requested_ = false;
  callback{self.action_}();  // A copy, since the action may destroy this.
}

result<watch_id> scheduler::watch(int fd, callback action, readiness wanted) {
  if (is_closed()) return error(errc::cancelled, "the reactor was destroyed");
  const watch_id id = watches_.insert({fd, action});
  if (auto added = backend_->watch(id, fd, wanted); !added) {
    watches_.erase(id);
    return added.error();
  }
  return id;
}

void scheduler::unwatch(watch_id id) {
  watches_.erase(id);
  if (!is_closed()) backend_->unwatch(id);
}

void scheduler::on_readable(watch_id id) {
  if (const watched* found = watches_.find(id)) found->action();
}

// Completions come before timers, so that a result which is there wins against its timeout.
// What becomes ready during a turn waits for the next, so nothing can starve the rest.
std::size_t scheduler::turn() {
  const bool nested = std::exchange(in_turn_, true);
  read_mail();
  poll();
  timers_.fire(now_);
  std::size_t resumed = 0;
  resuming_.splice(resuming_.end(), ready_);
  for (;; ++resumed) {
    auto* queue = &continuing_;
    if (is_empty(continuing_)) [[likely]] {
      if (is_empty(resuming_)) break;
      queue = &resuming_;
      budget_ = full_budget_;
    }
    runnable& next = take_front(*queue);
    try {
      next.run(next);
    } catch (...) {
      interrupt_turn(std::current_exception());
    }
  }
  require_own_process();  // A continuation may have forked.
  for_each_removable(pollers_, [](poller& source) { source.flush(); });
  in_turn_ = nested;
  if (leftovers_ && !nested) [[unlikely]] {
    std::exchange(leftovers_, nullptr).reset();
  }
  if (!is_empty(to_destroy_) && !nested) destroy_disposed();
  timers_.start_delays(read_clock());
  return resumed;
}

// A reactor that spins spends most of its time here, where a message is seen soonest.
void scheduler::poll() {
  constexpr int polls_in_an_idle_turn = 32;
  int left = std::exchange(spinning_, false) ? polls_in_an_idle_turn : 1;
  bool found = false;
  do {
    for_each_removable(pollers_, [&](poller& source) { found |= source.poll(); });
  } while (!found && --left != 0 && is_empty(ready_));
}

void scheduler::destroy_disposed() {
  while (!to_destroy_.empty()) delete &take_front(to_destroy_);
}

time_point scheduler::next_deadline() {
  if (timers_.has_unstarted_delays()) timers_.start_delays(clock::now());
  return timers_.next_deadline();
}

bool scheduler::ready_to_sleep(bool may_spin) {
  if (!is_empty(ready_) || !is_empty(continuing_) || has_mail()) return false;
  if (may_spin) {
    for (poller& source : pollers_) spinning_ |= source.wants_to_spin(now_);
  }
  return !spinning_ &&
         std::ranges::all_of(pollers_, [](poller& source) { return source.ready_to_sleep(); });
}

bool scheduler::has_work() const {
  return !waiting_.empty() || !ready_.empty() || !continuing_.empty() || busy_connections != 0;
}

void scheduler::report(std::exception_ptr escaped) {
  if (escaped_) return escaped_later_.push_back(std::move(escaped));
  escaped_ = std::move(escaped);
}

// What was to run next comes first in the next turn. A closed scheduler has no next turn.
void scheduler::interrupt_turn(std::exception_ptr escaped) {
  report(std::move(escaped));
  if (is_closed()) return;
  ready_.splice(ready_.begin(), resuming_);
  ready_.splice(ready_.begin(), continuing_);
}

std::exception_ptr scheduler::take_oldest_exception() {
  std::exception_ptr oldest = std::exchange(escaped_, nullptr);
  if (escaped_later_.empty()) return oldest;
  escaped_ = std::move(escaped_later_.front());
  escaped_later_.pop_front();
  if (!is_closed()) backend_->wake();
  return oldest;
}

void scheduler::wake_reactor() {
  if (is_closed()) {
    turn();  // No loop is left to orphan what a job has finished.
  } else {
    destroy_disposed();
    if (timers_.has_unstarted_delays()) timers_.start_delays(clock::now());
    backend_->wake();
  }
}

void scheduler::close() {
  const std::shared_ptr<strand> alive = shared_from_this();
  if (is_inherited()) return keep_for_ever(alive);
  const hold holding(*this);
  read_mail();
  if (closed_.exchange(true)) return;
  budget_ = full_budget_ = 0;  // Each start then takes the way that checks for this.
  if (const std::shared_ptr<void> owner = owner_of_tasks.lock(); in_turn_) {
    leftovers_ = owner;
  } else if (owner) {
    destroy_tasks();
  }
  while (!waiting_.empty()) static_cast<operation&>(waiting_.front()).force_finish();
  for_each_removable(pollers_, [](poller& source) { source.close(); });
  finish_closing_connections();
  if (backend_) backend_->close();
}

// With poll(2), since the backend's loop may be gone, or be the very caller.
void scheduler::finish_closing_connections() {
  for (turn(); closing_connections != 0 || !ready_.empty() || !continuing_.empty();
       read_clock(), turn()) {
    std::vector<watch_id> ids;
    std::vector<pollfd> descriptors;
    watches_.for_each([&](watch_id id, const watched& each) {
      ids.push_back(id);
      descriptors.push_back({each.fd, POLLIN, 0});
    });
    using std::chrono::milliseconds;
    const auto timeout = std::clamp(std::chrono::ceil<milliseconds>(next_deadline() - clock::now()),
                                    milliseconds(0), milliseconds(1000));
    ::poll(descriptors.data(), descriptors.size(),
           ready_to_sleep(false) ? static_cast<int>(timeout.count()) : 0);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (descriptors[i].revents != 0) on_readable(ids[i]);
    }
  }
}

}  // namespace cordma::detail
