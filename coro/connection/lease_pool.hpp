#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// Where a message goes back to.
class holder : immovable {
 public:
  // From any thread.
  static void give_back(receive_slot& lent);

 protected:
  ~holder() = default;

  // From any thread.
  virtual void give_back_with_care(receive_slot& lent) = 0;

  // A lender's strand while its short cut is open, and otherwise what is no thread's strand.
  std::atomic<const void*> short_cut_on_ = this;
};

struct returner {
  void operator()(receive_slot* lent) const { holder::give_back(*lent); }
};
using lease = std::unique_ptr<receive_slot, returner>;

// The holder of a link's slots. Its `give_back_with_care` calls `take_back` on the strand, and sees
// to what follows from that.
class lender : public holder {
 protected:
  friend holder;

  lender(strand& sched, link& source) : scheduler_(sched), link_(source) {
    for (receive_slot& slot : source.slots()) slot.holder = static_cast<holder*>(this);
  }
  ~lender() = default;

  void take_back(receive_slot& lent) {
    ++finished_with_;
    link_.release(lent);
  }

  strand& scheduler_;
  link& link_;
  std::uint64_t finished_with_ = 0;  // messages that were given back or copied out
};

inline void holder::give_back(receive_slot& lent) {
  holder& owner = *static_cast<holder*>(lent.holder);
  if (owner.short_cut_on_.load(std::memory_order_relaxed) == strand::current()) [[likely]] {
    return static_cast<lender&>(owner).take_back(lent);
  }
  owner.give_back_with_care(lent);
}

}  // namespace cordma::detail
