#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include <cordma/coro/asio/stream_reader.hpp>
#include <cordma/coro/channel/channel.hpp>

namespace cordma::detail {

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
  std::stop_source stop_;  // of all but reads
  bool is_open_;

  mutable std::mutex mutex_;  // guards the rest
  frame_memory spare_;
  error last_error_;
};

}  // namespace cordma::detail
