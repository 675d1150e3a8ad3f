#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/core/inner_operation.hpp>
#include <cordma/coro/core/scheduler.hpp>

namespace cordma::detail {

// Hands out a channel's messages as bytes. Reads wait in line, and one receive serves them all, so
// a message that comes too late for a cancelled read is there for the next. It is used on the
// strand, unless noted.
class stream_reader : immovable {
 public:
  // As many as fit in a plan. Empty ones come last.
  using destination = std::array<std::span<std::byte>, 3>;

  stream_reader(scheduler& owner, channel& source) : target_{&owner, this}, source_(source) {}

  // From any thread. It gives the number of bytes, at least one.
  op<std::size_t> read(const destination& into) {
    static constexpr op_type type{
        .name = "read_some",
        .start = on_target<&stream_reader::start>,
        .cancel = [](operation& pending,
                     urgency) { pending.target<stream_reader>().stop(pending); },
        .serve = on_target<&stream_reader::advance>};
    return {type, target_, into};
  }

  void cancel_all() {
    while (!waiting_.empty()) stop(waiting_.front());
  }
  void discard() { hold({}); }

 private:
  void on_received() {
    end_receive();
    advance();
  }

  void start(operation& started) {
    waiting_.push_back(started);
    advance();
  }

  void stop(operation& pending) {
    pending.fail(pending.stop_reason());
    // A receive that no read waits for would keep the io_context running.
    if (waiting_.empty() && receive_.is_started()) end_receive();
  }

  void advance() {
    while (!waiting_.empty() && !receive_.is_started()) {
      if (!unread_.empty()) {
        if (!waiting_.front().claim()) return;
        serve(waiting_.front());
      } else {
        receive_.start(source_.recv());
        if (receive_.is_done()) end_receive();
      }
    }
  }

  // An error that no read waits for needs no keeping: the channel gives it again.
  void end_receive() {
    result<message> outcome = receive_.finish();
    if (outcome) {
      hold(std::move(*outcome));
    } else if (!waiting_.empty()) {
      waiting_.front().fail(outcome.error());
    }
  }

  void hold(message next) {
    unread_ = next.bytes();
    held_ = unread_.empty() ? message() : std::move(next);
  }

  void serve(operation& first) {
    std::size_t total = 0;
    for (const std::span<std::byte> part : first.request<destination>()) {
      const std::size_t size = std::min(part.size(), unread_.size());
      copy_bytes(unread_.first(size), part.data());
      unread_ = unread_.subspan(size);
      total += size;
    }
    if (unread_.empty()) discard();
    first.succeed(total);
  }

  const op_target target_;
  channel& source_;
  operation_queue waiting_;
  // Started only while a read waits.
  inner_operation<message> receive_{callback::to<&stream_reader::on_received>(this)};
  message held_;
  std::span<const std::byte> unread_;  // of `held_`
};

}  // namespace cordma::detail
