#pragma once

#include <cstdint>
#include <deque>

#include <cordma/coro/connection/message.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// recv(slice).
extern const operation_kind receiving;

// The receiving half of a connection: matches arrivals with operations, first in, first out.
class inbound final : lender {
 public:
  // `on_lease_return` is not called while the short cut is open. It may destroy this.
  inbound(strand& sched, link& source, callback on_lease_return);

  void start(operation& started);

  // The short cut of recv(). It shuts itself when anything comes in its way.
  void open_short_cut() {
    if (may_lend()) short_cut_on_.store(&scheduler_, std::memory_order_relaxed);
  }
  void shut_short_cut() {
    short_cut_on_.store(static_cast<holder*>(this), std::memory_order_relaxed);
  }
  bool has_short_cut() const {
    return short_cut_on_.load(std::memory_order_relaxed) != static_cast<const holder*>(this);
  }
  bool may_lend() const { return is_empty(waiting_) && !discarding_ && !ways_back_.empty(); }
  // Only for the first in line. Null if nothing happened.
  receive_slot* lend(bool soon = false) {
    receive_slot* const lent = soon ? link_.next_message(receive_mode::lend_soon) : link_.lend();
    if (lent != nullptr) [[likely]] {
      count(*lent);
    }
    return lent;
  }

  // After news from the link, or after an operation has left.
  void advance();

  // Nothing more is delivered: what waits in software, and all that comes, fails with the cause.
  void discard(const error& cause);
  // After the link is shut down. What has arrived is still delivered, unless discarded.
  void end(const error& cause);

  // Null for one that borrows its message.
  static const slice* destination_of(const operation& pending) {
    return pending.plan().kind == &receiving ? &pending.arguments<slice>() : nullptr;
  }
  static bool is_posted(const operation& pending) { return pending.progress.ticket != 0; }
  static bool uses(const operation& pending, const extent& memory) {
    const slice* into = destination_of(pending);
    return into != nullptr && slice_access::extent_of(*into) == &memory;
  }
  const error& cause() const { return cause_; }
  std::uint64_t messages() const { return messages_; }
  std::uint64_t bytes() const { return bytes_; }
  std::size_t leases_held() const { return messages_ - finished_with_; }
  operation_list& waiting() { return waiting_; }
  operation_list& in_flight() { return posted_; }

 private:
  struct way_back {
    way_back(inbound& lender, receive_slot& slot) : owner(lender), content(slot) {}
    void on_return();

    inbound& owner;
    receive_slot& content;
    job give_back{callback::to<&way_back::on_return>(this)};
  };

  void give_back_with_care(receive_slot& lent) override {
    scheduler_.dispatch(ways_back_[lent.slot].give_back);
  }
  // After the end nothing can be posted, but a link may still hold messages.
  bool must_post() const { return ways_back_.empty() && !(is_set(cause_) && posted_.empty()); }
  bool serve(operation& pending);
  [[gnu::noinline]] bool serve_with_care(operation& pending);
  bool post(operation& pending);
  void copy_out(operation& pending, const receive_slot& next);
  void count(const receive_slot& taken) {
    ++messages_;
    bytes_ += taken.size;
  }

  // Not side by side, or GCC adds them as a vector, in twice the instructions.
  std::uint64_t messages_ = 0;
  callback on_lease_return_;
  std::uint64_t bytes_ = 0;
  std::deque<way_back> ways_back_;  // one for each slot
  operation_list waiting_;
  operation_list posted_;  // with recv_depth 0
  error cause_;
  bool discarding_ = false;
};

}  // namespace cordma::detail
