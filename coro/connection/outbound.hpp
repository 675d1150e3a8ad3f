#pragma once

#include <cstdint>

#include <cordma/coro/connection/requests.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/transport/link.hpp>

namespace cordma::detail {

// What outbound needs to know of a request whose type it no longer has.
struct outbound_kind : operation_kind {
  admission (*add)(link&, operation&);  // null for a flush
  void (*complete)(operation&, connection_stats&);
  bool (*uses)(const operation&, const extent&);
};

// The sending half of a connection: operations wait here for room, first in, first out, and then
// for their work to finish.
class outbound : pinned {
 public:
  outbound(link& target, connection_stats& totals, std::size_t max_message_size)
      : link_(target), totals_(totals), limits_{target.traits(), max_message_size} {}

  // Whether the request may go ahead; if not, its operation has failed.
  template <class Request>
  bool admit(operation& started, const Request& request) {
    if (is_set(refusal_)) [[unlikely]] {
      refuse(started);
      return false;
    }
    error problem = request.check(limits_);
    if (started.plan().immediate && !limits_.link.info.has_immediates) [[unlikely]] {
      problem = {errc::unsupported, "this device has no immediates"};
    }
    if (!is_set(problem)) [[likely]] {
      return true;
    }
    started.fail(std::move(problem));
    return false;
  }

  template <class Request>
  void start(operation& started, const Request& request) {
    const admission outcome = waiting_.empty() ? request.add({link_, started}) : admission::no_room;
    if (outcome == admission::copied) [[likely]] {
      note_added(started);
      request.complete(started, totals_);
    } else if (!place(started, outcome)) {
      waiting_.push_back(started);
    }
  }

  void start_flush(operation& started);

  // After news from the link, or after an operation has left.
  void advance();

  // Adds a keepalive probe, unless other work will show a dead peer just as well.
  void probe();

  // After each of these, new operations fail with the cause. `stop` also adds nothing more to the
  // link, and `end`, for after the link is shut down, also fails all that is left, with a cause
  // that may have become clearer since.
  void close(const error& cause);
  void stop(const error& cause);
  void end(const error& cause);

  bool has_undelivered() const {
    return !waiting_.empty() || last_ticket_ > link_.counters.finished;
  }

  // Whether the link has a part of it, so that it can no longer be withdrawn.
  static bool is_posted(const operation& pending) {
    return pending.progress.ticket != 0 && kind_of(pending).add != nullptr;
  }
  static bool uses(const operation& pending, const extent& memory) {
    return kind_of(pending).add != nullptr && kind_of(pending).uses(pending, memory);
  }
  operation_list& waiting() { return waiting_; }
  operation_list& in_flight() { return in_flight_; }

 private:
  static const outbound_kind& kind_of(const operation& pending) {
    return static_cast<const outbound_kind&>(*pending.plan().kind);
  }

  void note_added(const operation& added) {
    last_ticket_ = std::max(last_ticket_, added.progress.ticket);
  }
  void refuse(operation& started);
  admission add(operation& pending);
  bool place(operation& pending, admission outcome);
  void complete(operation& done);

  link& link_;
  connection_stats& totals_;
  limits limits_;
  operation_list waiting_;
  operation_list in_flight_;       // in the order of their tickets
  std::uint64_t last_ticket_ = 0;  // of the users' work, which a probe is not
  error refusal_;
  error cause_;
  bool closed_here_ = false;
  bool ended_ = false;
  bool lost_ = false;  // The peer lacks something that was sent.
};

}  // namespace cordma::detail
