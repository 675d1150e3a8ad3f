#pragma once

#include <atomic>
#include <cstdint>

#include <cordma/coro/core/strand.hpp>
#include <cordma/coro/transport/link.hpp>

namespace cordma::detail {

// What a message needs of its connection, to go back there.
class lender : pinned {
 public:
  // From any thread.
  static void give_back(arrival& lent) {
    lender& owner = *static_cast<lender*>(lent.holder);
    if (owner.short_cut_on_.load(std::memory_order_relaxed) == strand::current()) [[likely]] {
      return owner.take_back(lent);
    }
    owner.give_back_with_care(lent);
  }

 protected:
  lender(strand& home, link& source) : home_(home), link_(source) {
    for (arrival& slot : source.slots()) slot.holder = this;
  }
  ~lender() = default;

  // From any thread. It calls `take_back` on the strand, and sees to what follows from that.
  virtual void give_back_with_care(arrival& lent) = 0;
  void take_back(arrival& lent) {
    ++finished_with_;
    link_.release(lent);
  }

  strand& home_;
  link& link_;
  std::uint64_t finished_with_ = 0;  // messages that were given back or copied out
  // The strand while the short cut is open, and otherwise what is no thread's strand.
  std::atomic<const void*> short_cut_on_ = this;
};

}  // namespace cordma::detail
