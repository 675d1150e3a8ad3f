#pragma once

#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/connection/carrier.hpp>
#include <cordma/lib/channel/protocol.hpp>

namespace cordma::detail {

// What the two directions of a channel share: operations wait in line, and only the first is ever
// under way.
class channel_half : pinned {
 public:
  operation_list& waiting() { return waiting_; }
  // Why the whole channel must end, if this half has found a reason.
  const error& breakdown() const { return breakdown_; }

 protected:
  channel_half(carrier& wire, channel_protocol& protocol, channel_stats& totals)
      : wire_(wire), protocol_(protocol), totals_(totals) {}
  ~channel_half() = default;

  bool is_first(const operation& pending) const { return &pending == &waiting_.front(); }
  // The first was given up on, since the connection ended before it could stop.
  void fail_stopped(const error& cause) {
    operation& first = waiting_.front();
    first.fail(cause == errc::cancelled ? error(first.stop_reason(), error_access::detail(cause))
                                        : cause);
    stopping_ = false;
  }

  carrier& wire_;
  channel_protocol& protocol_;
  channel_stats& totals_;
  operation_list waiting_;
  bool stopping_ = false;  // The first was cancelled while it was posted.
  error breakdown_;
};

}  // namespace cordma::detail
