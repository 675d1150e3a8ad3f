#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/transport/link.hpp>

namespace cordma::detail {

// The arguments of recv(slice), and of recv(), which has no slice.
struct receive_request {
  slice into;
  bool lends;
};

// The receiving half of a connection: matches arrivals with operations, first in, first out.
class inbound : pinned {
 public:
  // `on_lease_return` may destroy this.
  inbound(link& source, connection_stats& totals, strand& home, std::uint32_t depth,
          callback on_lease_return);

  void start(operation& started);
  // After news from the link, or after an operation has left.
  void advance();

  // Nothing more is delivered: what waits in software, and all that comes, fails with the cause.
  void discard(const error& cause);
  // After the link is shut down. What has arrived is still delivered, unless discarded.
  void end(const error& cause);

  static bool is_posted(const operation& pending) { return pending.progress.ticket != 0; }
  static bool uses(const operation& pending, const extent& memory) {
    return slice_access::extent_of(pending.arguments<receive_request>().into) == &memory;
  }
  std::size_t leases_held() const { return leases_.size() - unused_.size(); }
  operation_list& waiting() { return waiting_; }
  operation_list& in_flight() { return posted_; }

 private:
  struct slot_lease : lease {
    slot_lease(inbound& lender, strand& home)
        : lease(home, callback::to<&slot_lease::on_return>(this)), owner(lender) {}
    void on_return() { owner.take_back(*this); }

    inbound& owner;
    std::uint32_t slot = 0;
  };

  // After the end nothing can be posted, but a link may still hold messages.
  bool must_post() const { return leases_.empty() && !(is_set(cause_) && posted_.empty()); }
  bool serve(operation& pending);
  bool post(operation& pending);
  bool lend(operation& pending);
  void copy_out(operation& pending, const arrival& next);
  void count(const arrival& taken);
  void take_back(slot_lease& returned);

  link& link_;
  connection_stats& totals_;
  callback on_lease_return_;
  std::deque<slot_lease> leases_;
  std::vector<slot_lease*> unused_;
  operation_list waiting_;
  operation_list posted_;  // with recv_depth 0
  error cause_;
  bool discarding_ = false;
};

}  // namespace cordma::detail
