#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include <cordma/coro/connection/message.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/transport/link.hpp>

namespace cordma::detail {

class connection_state;

// recv(slice).
extern const operation_kind receiving;

// The receiving half of a connection: matches arrivals with operations, first in, first out.
class inbound : pinned {
 public:
  struct slot_lease : lease {
    slot_lease(connection_state& lender, strand& home, callback on_return)
        : lease(home, on_return), owner(lender) {}

    connection_state& owner;
    slot_lease* next_unused = nullptr;
  };

  explicit inbound(link& source) : link_(source) {}

  // Before anything else, once for each of recv_depth. `OnReturn` must call `take_back`.
  template <void (*OnReturn)(slot_lease*)>
  void add_lease(connection_state& owner, strand& home) {
    slot_lease& added = leases_.emplace_back(owner, home, callback());
    added.give_back.run = callback::to<OnReturn>(&added);
    added.content.slot = static_cast<std::uint32_t>(leases_.size() - 1);
    added.next_unused = std::exchange(unused_, &added);
  }
  // What waits for a lease needs `advance` afterwards.
  void take_back(slot_lease& returned) {
    returned.next_unused = std::exchange(unused_, &returned);
    --leases_held_;
    link_.release(returned.content.slot);
  }

  void start(operation& started);
  // The short cut of recv(). Null if nothing happened.
  lease* borrow_at_once() { return is_empty(waiting_) ? lend() : nullptr; }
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
  std::uint64_t messages() const { return messages_; }
  std::uint64_t bytes() const { return bytes_; }
  std::size_t leases_held() const { return leases_held_; }
  operation_list& waiting() { return waiting_; }
  operation_list& in_flight() { return posted_; }

 private:
  // After the end nothing can be posted, but a link may still hold messages.
  bool must_post() const { return leases_.empty() && !(is_set(cause_) && posted_.empty()); }
  bool serve(operation& pending);
  bool post(operation& pending);
  lease* lend() {
    slot_lease* const held = unused_;
    if (held == nullptr || discarding_ || !link_.lend(held->content)) [[unlikely]] {
 return nullptr;
}
    unused_ = held->next_unused;
    ++leases_held_;
    count(held->content);
    return held;
  }
  void copy_out(operation& pending, const arrival& next);
  void count(const arrival& taken) {
    ++messages_;
    bytes_ += taken.size;
  }

  link& link_;
  std::uint64_t messages_ = 0, bytes_ = 0;
  std::deque<slot_lease> leases_;
  slot_lease* unused_ = nullptr;  // a stack, so that the slots in use stay warm
  std::size_t leases_held_ = 0;
  operation_list waiting_;
  operation_list posted_;  // with recv_depth 0
  error cause_;
  bool discarding_ = false;
};

}  // namespace cordma::detail
