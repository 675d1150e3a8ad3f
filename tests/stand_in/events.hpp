// What completion channels, rdmacm channels and the device's own events have in common.
#pragma once

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <optional>
#include <vector>

#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/stand_in/device_lock.hpp"

namespace stand_in {

// A descriptor that is readable while a ring is unanswered. It blocks unless its user changes that.
class doorbell {
 public:
  doorbell();

  int descriptor() const { return counter_.get(); }  // negative, with errno set, on failure
  void ring();
  // Exactly one read(2). False, with errno set, if that fails.
  bool answer(device_lock& held);

 private:
  cordma::detail::file_descriptor counter_;
};

template <class Event>
class event_queue {
 public:
  event_queue() { waiting_.reserve(16); }  // A test may be counting allocations by the first event.

  int descriptor() const { return bell_.descriptor(); }

  void push(const Event& event) {
    waiting_.push_back(event);
    bell_.ring();
  }

  // Nothing, with errno set, on failure.
  std::optional<Event> take(device_lock& held) {
    if (broken_) {
      errno = EIO;
      return std::nullopt;
    }
    do {
      if (!bell_.answer(held)) return std::nullopt;
    } while (waiting_.empty());
    const Event oldest = waiting_.front();
    waiting_.erase(waiting_.begin());
    return oldest;
  }

  // From now on the descriptor is readable, and taking fails.
  void break_down() {
    broken_ = true;
    bell_.ring();
  }

  // Their rings stay, since a reader may have answered one already; take() passes over those.
  template <class Predicate>
  std::vector<Event> withdraw(Predicate unwanted) {
    std::vector<Event> withdrawn;
    std::ranges::copy_if(waiting_, std::back_inserter(withdrawn), unwanted);
    std::erase_if(waiting_, unwanted);
    return withdrawn;
  }

 private:
  doorbell bell_;
  std::vector<Event> waiting_;  // A deque would allocate in steady state.
  bool broken_ = false;
};

// The events of one object that were taken and not acknowledged. It cannot be destroyed meanwhile.
class event_debt {
 public:
  static unsigned owed_in_all() { return total; }

  void incur() {
    ++owed_;
    ++total;
  }
  void acknowledge(unsigned count);
  // As with the real libraries, one acknowledgement too many hangs this too.
  void await_settlement(device_lock& held) const;

 private:
  static inline unsigned total = 0;
  unsigned owed_ = 0;
};

}  // namespace stand_in
