#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/kinds.hpp>

namespace cordma::detail {

template <class Request>
void request_steps<Request>::start(operation& started) {
  state_of(started).start_request<Request>(started);
}

template <class Request>
submit_result request_steps<Request>::add(link& target, operation& pending) {
  return pending.arguments<Request>().add({target, pending});
}

template <class Request>
void request_steps<Request>::complete(operation& done, connection_stats& totals) {
  done.arguments<Request>().complete(done, totals);
}

template <class Request>
bool request_steps<Request>::uses(const operation& pending, const extent& memory) {
  bool found = false;
  pending.arguments<Request>().for_each_slice(
      [&](const slice& each) { found |= slice_access::extent_of(each) == &memory; });
  return found;
}

template struct request_steps<send_bytes>;
template struct request_steps<send_slices<slice>>;
template struct request_steps<send_slices<std::span<const slice>>>;
template struct request_steps<write_bytes>;
template struct request_steps<move_slices<direction::write, transfer>>;
template struct request_steps<move_slices<direction::write, std::span<const transfer>>>;
template struct request_steps<move_slices<direction::read, transfer>>;
template struct request_steps<move_slices<direction::read, std::span<const transfer>>>;
template struct request_steps<update_atomically<one_sided_kind::fetch_add>>;
template struct request_steps<update_atomically<one_sided_kind::compare_swap>>;
template struct request_steps<expose_slice>;

void start_receive(operation& started) { state_of(started).start_receive(started); }

void cancel_outbound(operation& pending, urgency how) {
  state_of(pending).cancel(pending, outbound::is_posted(pending), how);
}

void cancel_inbound(operation& pending, urgency how) {
  state_of(pending).cancel(pending, inbound::is_posted(pending), how);
}

void end_grace(operation& pending) { state_of(pending).on_grace_over(pending); }

constexpr operation_kind receiving{.name = "recv",
                                   .start = start_receive,
                                   .cancel = cancel_inbound,
                                   .on_alarm = end_grace,
                                   .argument_size = sizeof(slice)};

constexpr outbound_kind flushing{
    {.name = "flush",
     .start = [](operation& started) { state_of(started).start_flush(started); },
     .cancel = cancel_outbound,
     .argument_size = 0}};

constexpr operation_kind closing{
    .name = "close",
    .start = [](operation& started) { state_of(started).start_close(started); },
    .inherits_stop = false,
    .argument_size = 0,
};

}  // namespace cordma::detail
