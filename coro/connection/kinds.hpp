// The kinds of a connection's operations. They are in a header so that the compiler can see through
// the commonest ones where they are awaited; kinds.cpp has what they do.
#pragma once

#include <span>

#include <cordma/coro/connection/data_path.hpp>
#include <cordma/coro/connection/requests.hpp>
#include <cordma/coro/core/operation.hpp>

namespace cordma::detail {

template <class Request>
struct request_steps {
  static void start(operation& started);
  static submit_result add(link& target, operation& pending);
  static void complete(operation& done, connection_stats& totals);
  static bool uses(const operation& pending, const extent& memory);
};

void start_receive(operation& started);
void cancel_outbound(operation& pending, urgency how);
void cancel_inbound(operation& pending, urgency how);
void end_grace(operation& pending);

template <class Request>
inline constexpr outbound_kind kind_for{
    {.name = Request::name,
     .start = request_steps<Request>::start,
     .cancel = cancel_outbound,
     .on_alarm = end_grace,
     .argument_size = sizeof(Request)},
    request_steps<Request>::add,
    request_steps<Request>::complete,
    request_steps<Request>::uses,
};

// recv(), which has no arguments.
inline constexpr operation_kind borrowing{
    .name = "recv", .start = start_receive, .cancel = cancel_inbound, .argument_size = 0};

extern const outbound_kind flushing;
extern const operation_kind closing;

struct sending_short_cut {
  using outcome = bool;
  static bool serves(const operation_kind& kind) { return &kind == &kind_for<send_bytes>; }
  [[gnu::always_inline]] static bool attempt(const operation_kind&, const operation_plan& plan) {
    return data_path::of(plan.target).send_at_once(plan.arguments<send_bytes>().bytes);
  }
  static result<> result_of(bool) { return {}; }
};

struct borrowing_short_cut {
  using outcome = receive_slot*;
  static bool serves(const operation_kind& kind) {
    return &kind == &borrowing || kind.at_once != nullptr;
  }
  [[gnu::always_inline]] static outcome attempt(const operation_kind& kind,
                                                const operation_plan& plan) {
    if (&kind != &borrowing) return static_cast<receive_slot*>(kind.at_once(plan));
    return data_path::of(plan.target).borrow_at_once();
  }
  static result<message> result_of(outcome lent) { return maker::make<message>(*lent); }
};

}  // namespace cordma::detail
