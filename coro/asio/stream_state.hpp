#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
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
  // As many buffers as fit in an op_plan. Empty ones come last.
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

  // An error that no read waits for is dropped, since the channel reports it again.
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

// What an asio_stream shares with its operations, so that it may move or go while they are pending.
// One thread at a time uses it, unless noted.
class stream_state : immovable {
 public:
  using frame_memory = std::unique_ptr<std::byte[]>;

  stream_state(std::shared_ptr<scheduler> owner, channel open)
      : scheduler_(std::move(owner)), channel_(std::move(open)) {
    const strand* const channel_strand = channel_access::strand_of(channel_);
    is_open_ = channel_strand != nullptr;
    if (is_open_ && channel_strand != scheduler_.get()) {
      throw failure(
          {errc::invalid_argument,
           "the channel belongs to another reactor; give asio_stream that of its context"});
    }
  }

  bool is_open() const { return is_open_; }
  const channel& underlying() const { return channel_; }
  // The most that one write takes.
  std::size_t frame_size() const { return frame_size_; }

  op<std::size_t> read(const stream_reader::destination& into) { return reader_.read(into); }
  op<void> write(std::span<const std::byte> bytes) {
    return channel_.send(bytes).stop_on(stop_.get_token());
  }
  op<void> shutdown_send() { return channel_.shutdown_send().stop_on(stop_.get_token()); }
  op<void> close_in_order() {
    scheduler_->call([this] { end_reading(); });
    return channel_.close().stop_on(stop_.get_token());
  }

  // These two wait for the strand, so that no buffer is touched once they have returned.
  void cancel() {
    std::stop_source earlier = std::exchange(stop_, {});
    scheduler_->call([&] {
      reader_.cancel_all();
      earlier.request_stop();
    });
  }
  void close() {
    scheduler_->call([this] {
      end_reading();
      stop_.request_stop();
      channel_ = {};
    });
  }
  void abort() {
    channel_.abort();
    close();
  }

  // The rest is for any thread, as handlers run on executors of their own.
  frame_memory take_frame() {
    const std::lock_guard lock(mutex_);
    return spare_ ? std::move(spare_) : std::make_unique_for_overwrite<std::byte[]>(frame_size_);
  }
  void give_back(frame_memory used) {
    const std::lock_guard lock(mutex_);
    spare_ = std::move(used);
  }
  void record_error(const error& cause) {
    const std::lock_guard lock(mutex_);
    last_error_ = cause;
  }
  error last_error() const {
    const std::lock_guard lock(mutex_);
    return last_error_;
  }

 private:
  void end_reading() {
    is_open_ = false;
    reader_.cancel_all();
    reader_.discard();
  }

  std::shared_ptr<scheduler> scheduler_;
  channel channel_;
  const std::size_t frame_size_ = channel_access::max_short_message(channel_);
  stream_reader reader_{*scheduler_, channel_};
  std::stop_source stop_;  // stops all operations except reads
  bool is_open_;

  mutable std::mutex mutex_;  // guards the rest
  frame_memory spare_;
  error last_error_;
};

}  // namespace cordma::detail
