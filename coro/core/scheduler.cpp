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

result<watch_id> scheduler::watch(int fd, callback action) {
  if (is_closed()) return error(errc::cancelled, "the reactor was destroyed");
  const watch_id id = watches_.insert({fd, action});
  if (auto added = backend_->watch(id, fd); !added) {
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
    if (!is_empty(continuing_)) [[unlikely]] {
      resume(take_front(continuing_));
    } else if (!is_empty(resuming_)) {
      budget_ = operations_per_resume - 1;
      resume(take_front(resuming_));
    } else {
      break;
    }
  }
  require_own_process();  // A continuation may have forked.
  for_each_removable(pollers_, [](poller& source) { source.flush(); });
  in_turn_ = nested;
  if (leftovers_ && !nested) [[unlikely]] {
    std::exchange(leftovers_, nullptr).reset();
  }
  read_clock();
  return resumed;
}

// A reactor that spins spends most of its time here, where a message is seen soonest.
void scheduler::poll() {
  constexpr int polls_in_an_idle_turn = 32;
  int left = std::exchange(spinning_, false) ? polls_in_an_idle_turn : 1;
  bool news = false;
  do {
    for_each_removable(pollers_, [&](poller& source) { news |= source.poll(); });
  } while (!news && --left != 0 && is_empty(ready_));
}

inline void scheduler::resume(runnable& next) {
  try {
    is_closed() ? next.orphan() : next.resume();
  } catch (...) {
    report(std::current_exception());
  }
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
  return !suspended_.empty() || !ready_.empty() || busy_connections != 0;
}

void scheduler::report(std::exception_ptr escaped) {
  if (!escaped_) escaped_ = std::move(escaped);
}

void scheduler::wake_reactor() {
  if (is_closed()) {
    turn();  // No loop is left to orphan what a job has finished.
  } else {
    backend_->wake();
  }
}

void scheduler::close() {
  const std::shared_ptr<strand> alive = shared_from_this();
  if (is_inherited()) return keep_for_ever(alive);
  const hold holding(*this);
  read_mail();
  if (closed_.exchange(true)) return;
  if (const std::shared_ptr<void> owner = owner_of_tasks.lock(); in_turn_) {
    leftovers_ = owner;
  } else if (owner) {
    destroy_tasks();
  }
  while (!suspended_.empty()) take_front(suspended_).force_finish();
  for_each_removable(pollers_, [](poller& source) { source.close(); });
  finish_closing_connections();
  if (backend_) backend_->close();
}

// With poll(2), since the backend's loop may be gone, or be the very caller.
void scheduler::finish_closing_connections() {
  for (turn(); closing_connections != 0 || !ready_.empty(); read_clock(), turn()) {
    std::vector<watch_id> ids;
    std::vector<pollfd> descriptors;
    watches_.for_each([&](watch_id id, const watched& each) {
      ids.push_back(id);
      descriptors.push_back({each.fd, POLLIN, 0});
    });
    using std::chrono::milliseconds;
    const auto patience =
        std::clamp(std::chrono::ceil<milliseconds>(next_deadline() - clock::now()), milliseconds(0),
                   milliseconds(1000));
    ::poll(descriptors.data(), descriptors.size(),
           ready_to_sleep(false) ? static_cast<int>(patience.count()) : 0);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (descriptors[i].revents != 0) on_readable(ids[i]);
    }
  }
}

}  // namespace cordma::detail
