#pragma once

#include <cstdint>

#include <cordma/coro/connection/requests.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// The sending half of a connection: operations wait here for room, first in, first out, and then
// for their work to finish.
class outbound : immovable {
 public:
  outbound(link& target, std::size_t max_message_size)
      : link_(target), limits_{target.traits(), max_message_size} {}

  // The short cut of send(bytes). It shuts itself when anything comes in its way.
  void open_short_cut() {
    if (is_clear()) short_cut_below_ = limits_.max_message_size + 1;
  }
  bool is_clear() const { return !is_set(refusal_) && is_empty(waiting_); }
  void shut_short_cut() { short_cut_below_ = 0; }
  bool fits_short_cut(std::size_t size) const { return size < short_cut_below_; }
  // It must fit. False if nothing happened.
  bool send_at_once(std::span<const std::byte> bytes) {
    if (link_.send(bytes, {}) != submit_result::copied) [[unlikely]] {
      return false;
    }
    count_sent(totals_, bytes.size());
    return true;
  }

  // Whether the request may go ahead; if not, its operation has failed.
  template <class Request>
  bool admit(operation& started, const Request& request) {
    if (is_set(refusal_)) [[unlikely]] {
      refuse(started);
      return false;
    }
    const checker is_good(started, limits_);
    return is_good.immediate() && request.check(is_good);
  }

  template <class Request>
  void start(operation& started, const Request& request) {
    const submit_result outcome =
        is_empty(waiting_) ? request.add({link_, started}) : submit_result::no_room;
    if (outcome == submit_result::copied ||
        (outcome == submit_result::borrowed && is_finished(started))) {
      request.complete(started, totals_);
    } else if (outcome == submit_result::borrowed) {
      await_finish(started);
    } else {
      place_or_queue(started, outcome);
    }
  }

  void start_flush(operation& started);

  // After news from the link, or after an operation has left.
  void advance();

  // After each of these, new operations fail with the cause. `stop` also adds nothing more to the
  // link, and `end`, for after the link is shut down, also fails all that is left, with a cause
  // that may have become clearer since.
  void close(const error& cause);
  void stop(const error& cause);
  void end(const error& cause);

  bool was_closed_here() const { return closed_here_; }
  bool has_undelivered() const {
    return !is_empty(waiting_) || last_ticket() > link_.counters.finished;
  }

  // Whether the link has a part of it, so that it can no longer be withdrawn.
  static bool is_posted(const operation& pending) {
    return pending.progress.ticket != 0 && !is_flush(pending);
  }
  static bool uses(const operation& pending, const extent& memory) {
    return !is_flush(pending) && kind_of(pending).uses(pending, memory);
  }
  const connection_stats& totals() const { return totals_; }
  operation_list& waiting() { return waiting_; }
  operation_list& in_flight() { return in_flight_; }

 private:
  static const outbound_kind& kind_of(const operation& pending) {
    return static_cast<const outbound_kind&>(*pending.plan().kind);
  }
  static bool is_flush(const operation& pending) { return kind_of(pending).add == nullptr; }

  // Of the users' work. A probe is added only when all that is finished.
  std::uint64_t last_ticket() const {
    return link_.counters.added == link_.counters.last_probe ? 0 : link_.counters.added;
  }
  bool is_finished(const operation& added) const {
    return added.progress.ticket <= link_.counters.finished;
  }
  void await_finish(operation& added) {
    in_flight_.push_back(added);
    link_.counters.awaited = added.progress.ticket;
  }
  [[gnu::cold]] void refuse(operation& started);
  submit_result add(operation& pending);
  bool place(operation& pending, submit_result outcome);
  void place_or_queue(operation& started, submit_result outcome);
  void complete(operation& done) {
    if (is_flush(done) || done.has_failed()) [[unlikely]] {
      return complete_with_care(done);
    }
    kind_of(done).complete(done, totals_);
  }
  void complete_with_care(operation& done);

  link& link_;
  connection_stats totals_{};
  limits limits_;
  std::size_t short_cut_below_ = 0;
  operation_list waiting_;
  operation_list in_flight_;  // in the order of their tickets
  error refusal_;
  error cause_;
  bool closed_here_ = false;
  bool ended_ = false;
  bool lost_ = false;  // The peer lacks something that was sent.
};

}  // namespace cordma::detail
