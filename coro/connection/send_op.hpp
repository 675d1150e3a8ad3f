#pragma once

#include <cstdint>
#include <utility>

#include <cordma/coro/connection/kinds.hpp>
#include <cordma/coro/core/op.hpp>

namespace cordma {

class [[nodiscard]] send_op : public op<void> {
 public:
  using awaiter = detail::awaiter<void, detail::sending_short_cut>;
  using op::op;
  send_op(send_op&&) noexcept = default;
  send_op& operator=(send_op&&) noexcept = default;
  [[gnu::always_inline]] ~send_op() = default;

  // The peer finds it in message::immediate(). It is in host byte order.
  op<void> with_immediate(std::uint32_t value) && {
    plan_.more().immediate = value;
    return op<void>(std::move(plan_));
  }

  [[gnu::always_inline]] awaiter operator co_await() && { return awaiter(std::move(plan_)); }
};

}  // namespace cordma
