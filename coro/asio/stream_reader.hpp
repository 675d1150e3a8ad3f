#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include <cordma/coro/asio/tokens.hpp>
#include <cordma/coro/channel/channel.hpp>

namespace cordma::detail {

// A completion token that starts nothing, and gives the operation's plan.
struct plan_taker {};

template <class T>
struct asio_initiator<T, plan_taker> {
  using return_type = operation_plan;
  static operation_plan initiate(operation_plan&& plan, plan_taker) { return std::move(plan); }
};

// Hands out a channel's messages as bytes. Reads wait in line, and one receive serves them all, so
// a message that comes too late for a cancelled read is there for the next. It is used on the
// strand, unless noted.
class stream_reader : pinned {
 public:
  // As many as fit in a plan. Empty ones come last.
  using destination = std::array<std::span<std::byte>, 3>;

  explicit stream_reader(channel& source) : source_(source) {}

  // From any thread. It gives the number of bytes, at least one.
  op<std::size_t> read(scheduler& home, const destination& into) {
    static constexpr operation_kind reading{.name = "read_some",
                                            .start = start_on<stream_reader, &stream_reader::start>,
                                            .cancel = [](operation& pending, urgency) {
                                              pending.target<stream_reader>().stop(pending);
                                            }};
    return {reading, operation_target::of(&home, this), into};
  }

  void cancel_all() {
    while (!waiting_.empty()) stop(waiting_.front());
  }
  void discard() { hold({}); }

 private:
  class receive final : plan_holder, operation_of<message> {
   public:
    explicit receive(stream_reader& owner)
        : plan_holder{owner.source_.recv()(plan_taker{})}, operation_of(held_plan), owner_(owner) {}
    ~receive() { retire(); }

    // True if it is over already.
    bool start() { return begin(nullptr, false); }
    // Cancels it if need be. That takes no time, as a receive that borrows is never posted.
    result<message> finish() {
      cancel(errc::cancelled);
      leave_queue();
      leave_scheduler();
      return take_result();
    }

   private:
    void resume() override {
      stream_reader& owner = owner_;
      owner.end_receive();  // which destroys this
      owner.advance();
    }
    void orphan() override { leave_scheduler(); }

    stream_reader& owner_;
  };

  void start(operation& started) {
    waiting_.push_back(started);
    advance();
  }

  void stop(operation& pending) {
    pending.fail(pending.stop_reason());
    if (waiting_.empty() && receive_) end_receive();  // It would keep the io_context running.
  }

  void advance() {
    while (!waiting_.empty() && !receive_) {
      if (!unread_.empty()) {
        serve(waiting_.front());
      } else if (receive_.emplace(*this).start()) {
        end_receive();
      }
    }
  }

  // An error that no read waits for needs no keeping: the channel gives it again.
  void end_receive() {
    result<message> outcome = receive_->finish();
    receive_.reset();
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
    for (const std::span<std::byte> part : first.arguments<destination>()) {
      const std::size_t size = std::min(part.size(), unread_.size());
      copy_bytes(unread_.first(size), part.data());
      unread_ = unread_.subspan(size);
      total += size;
    }
    if (unread_.empty()) discard();
    first.succeed(total);
  }

  channel& source_;
  operation_list waiting_;
  std::optional<receive> receive_;  // only while a read waits
  message held_;
  std::span<const std::byte> unread_;  // of `held_`
};

}  // namespace cordma::detail
