#pragma once

#include <cstddef>
#include <span>

#include <cordma/coro/connection/inbound.hpp>
#include <cordma/coro/connection/outbound.hpp>
#include <cordma/coro/context/context_connection.hpp>

namespace cordma::detail {

// The part of a connection_state that is compiled into the caller: its two halves, and the short
// cuts of send(bytes) and recv().
class data_path : public context_connection {
 public:
  static data_path& of(const operation_target& target) {
    return *static_cast<data_path*>(target.object);
  }

  [[gnu::always_inline]] bool send_at_once(std::span<const std::byte> bytes) {
    if (!outbound_.fits_short_cut(bytes.size())) [[unlikely]] {
      open_short_cuts();
      if (!outbound_.fits_short_cut(bytes.size())) return false;
    }
    return outbound_.send_at_once(bytes);
  }
  [[gnu::always_inline]] receive_slot* borrow_at_once() {
    if (!inbound_.has_short_cut()) [[unlikely]] {
      open_short_cuts();
      if (!inbound_.has_short_cut()) return nullptr;
    }
    receive_slot* const lent = inbound_.lend();
    return lent != nullptr ? lent : borrow_answer();
  }
  // The same without waiting for an answer, and also after the end.
  receive_slot* take_at_once() { return inbound_.may_lend() ? inbound_.lend() : nullptr; }

 protected:
  data_path(strand& sched, link& wire, std::size_t max_message_size, callback on_lease_return)
      : outbound_(wire, max_message_size), inbound_(sched, wire, on_lease_return) {}
  ~data_path() = default;

  // They are open only while the connection is due to be flushed, so they need not see to that.
  virtual void open_short_cuts() = 0;
  void shut_short_cuts() {
    outbound_.shut_short_cut();
    inbound_.shut_short_cut();
  }
  virtual receive_slot* borrow_answer() = 0;

  outbound outbound_;
  inbound inbound_;
};

}  // namespace cordma::detail
