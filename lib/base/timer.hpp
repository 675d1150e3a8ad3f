// Timers that allocate nothing, and the queue that orders them.
#pragma once

#include <boost/intrusive/set.hpp>

#include <algorithm>
#include <chrono>

#include <cordma/lib/base/callback.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/list.hpp>
#include <cordma/lib/base/time.hpp>

namespace cordma::detail {

// Calls its action once, at the time that a timer_queue was given. Destroying it cancels it.
class timer : public list_hook<timer>,
              public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::normal_link>>,
              immovable {
 public:
  explicit timer(callback action) : action_(action) {}
  ~timer() {
    if (is_sorted_) leave_tree();
  }

  bool is_set() const { return is_sorted_ || list_hook<timer>::is_linked(); }
  bool is_sorted() const { return is_sorted_; }
  void cancel() { is_sorted_ ? leave_tree() : list_hook<timer>::unlink(); }

  friend bool operator<(const timer& left, const timer& right) { return left.due_ < right.due_; }

 private:
  friend class timer_queue;
  void leave_tree();

  callback action_;
  bool is_sorted_ = false;
  union {
    time_point due_;
    std::chrono::nanoseconds delay_;  // until its queue starts it
  };
};

// Most timeouts are cancelled soon after they are set. So a timer first joins a plain list, and is
// sorted only when one in that list may be due, or when the exact next deadline is asked for.
class timer_queue : immovable {
 public:
  ~timer_queue();

  // With `never`, it only cancels.
  void set(timer& alarm, time_point due);
  template <class Rep, class Period>
  void set_after(timer& alarm, std::chrono::duration<Rep, Period> delay) {
    set(alarm, after(clock::now(), delay));
  }
  // Spares reading the clock: the delay counts from the next `start_delays`. It must not be set.
  void set_delay(timer& alarm, std::chrono::nanoseconds delay) {
    alarm.delay_ = delay;
    unstarted_.push_back(alarm);
  }
  bool has_unstarted_delays() const { return !is_empty(unstarted_); }
  void start_delays(time_point now) {
    if (has_unstarted_delays()) start_each_delay(now);
  }

  // Calls the actions of those that are due, the earliest first.
  void fire(time_point now) {
    if (now >= earliest_) fire_due(now);
  }
  time_point next_deadline();

 private:
  void start_each_delay(time_point now);
  void fire_due(time_point now);

  list<timer, timer> unstarted_, unsorted_;
  boost::intrusive::multiset<timer, boost::intrusive::constant_time_size<false>> sorted_;
  time_point earliest_ = never;  // No started timer is due before this.
};

// Calls its action at a steady rate while it runs. Ticks that the reactor was too busy for count as
// one. With a period of zero it never runs.
class periodic_timer : immovable {
 public:
  periodic_timer(timer_queue& timers, std::chrono::milliseconds period, callback action)
      : timers_(timers), period_(period), action_(action) {}

  void set_running(bool running) {
    if (!running || period_.count() == 0) return next_.cancel();
    if (!next_.is_set()) timers_.set_after(next_, period_);
  }

 private:
  void tick() {
    set_running(true);
    action_();
  }

  timer_queue& timers_;
  std::chrono::milliseconds period_;
  callback action_;
  timer next_{callback::to<&periodic_timer::tick>(this)};
};

}  // namespace cordma::detail
