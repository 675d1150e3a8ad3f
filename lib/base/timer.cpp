#include <cordma/lib/base/timer.hpp>

namespace cordma::detail {

void timer::leave_tree() {
  is_sorted_ = false;
  boost::intrusive::multiset<timer>::node_algorithms::unlink(set_base_hook::this_ptr());
}

timer_queue::~timer_queue() {
  while (!sorted_.empty()) sorted_.begin()->cancel();
}

void timer_queue::set(timer& alarm, time_point due) {
  alarm.cancel();
  if (due == never) return;
  alarm.due_ = due;
  earliest_ = std::min(earliest_, due);
  unsorted_.push_back(alarm);
}

void timer_queue::start_each_delay(time_point now) {
  time_point earliest = earliest_;
  for (timer& each : unstarted_) {
    each.due_ = now + std::min(each.delay_, never - now);
    earliest = std::min(earliest, each.due_);
  }
  earliest_ = earliest;
  unsorted_.splice(unsorted_.end(), unstarted_);
}

void timer_queue::fire_due(time_point now) {
  while (next_deadline() <= now) {
    timer& due = *sorted_.begin();
    due.cancel();
    callback{due.action_}();  // A copy, since the action may destroy its timer.
  }
}

time_point timer_queue::next_deadline() {
  while (!is_empty(unsorted_)) {
    timer& next = take_front(unsorted_);
    next.is_sorted_ = true;
    sorted_.insert(next);
  }
  return earliest_ = sorted_.empty() ? never : sorted_.begin()->due_;
}

}  // namespace cordma::detail
