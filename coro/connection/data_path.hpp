#pragma once

#include <cstddef>
#include <span>

#include <cordma/coro/connection/context_connection.hpp>
#include <cordma/coro/connection/inbound.hpp>
#include <cordma/coro/connection/outbound.hpp>

namespace cordma::detail {

// The part of a connection_state that is compiled into the caller: its two halves, and the short
// cuts of send(bytes) and recv().
class data_path : public context_connection {
 public:
  static data_path& of(const operation_target& target) {
    return *static_cast<data_path*>(target.object);
  }

  [[gnu::always_inline]] bool send_at_once(std::span<const std::byte> bytes) {
    flush_later();
    return outbound_.send_at_once(bytes);
  }
  [[gnu::always_inline]] lease* borrow_at_once() {
    flush_later();
    lease* const held = inbound_.borrow_at_once();
    return held != nullptr ? held : borrow_answer();
  }

 protected:
  data_path(link& wire, std::size_t max_message_size)
      : outbound_(wire, max_message_size), inbound_(wire) {}
  ~data_path() = default;

  void flush_later() {
    if (!is_due_to_flush()) [[unlikely]] {
      ask_for_flush();
    }
  }
  virtual void ask_for_flush() = 0;
  virtual lease* borrow_answer() = 0;

  outbound outbound_;
  inbound inbound_;
};

}  // namespace cordma::detail
