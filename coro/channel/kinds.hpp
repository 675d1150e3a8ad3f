// The kinds of a channel's operations. They are in a header so that the compiler can see through
// the commonest ones where they are awaited.
#pragma once

#include <cstddef>
#include <span>

#include <cordma/coro/core/operation_plan.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail::channel_kinds {

void start_send(operation& started);
void start_receive(operation& started);
void start_close(operation& started);
void cancel_send(operation& pending, urgency how);
void cancel_receive(operation& pending, urgency how);
void end_grace(operation& pending);
void* send_at_once(const operation_plan& plan);
void* borrow_at_once(const operation_plan& plan);

inline constexpr operation_kind send_bytes{.name = "send",
                                           .start = start_send,
                                           .cancel = cancel_send,
                                           .argument_size = sizeof(std::span<const std::byte>),
                                           .at_once = send_at_once};
inline constexpr operation_kind send_slice{.name = "send",
                                           .start = start_send,
                                           .cancel = cancel_send,
                                           .on_alarm = end_grace,
                                           .argument_size = sizeof(slice)};
inline constexpr operation_kind shut_down{
    .name = "shutdown_send", .start = start_send, .cancel = cancel_send, .argument_size = 0};
inline constexpr operation_kind borrow{.name = "recv",
                                       .start = start_receive,
                                       .cancel = cancel_receive,
                                       .argument_size = 0,
                                       .at_once = borrow_at_once};
inline constexpr operation_kind receive{.name = "recv",
                                        .start = start_receive,
                                        .cancel = cancel_receive,
                                        .on_alarm = end_grace,
                                        .argument_size = sizeof(slice)};
inline constexpr operation_kind close{
    .name = "close", .start = start_close, .inherits_stop = false, .argument_size = 0};

}  // namespace cordma::detail::channel_kinds
