#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <cordma/coro/asio/asio_reactor.hpp>
#include <cordma/coro/asio/stream_operations.hpp>
#include <cordma/coro/channel/channel.hpp>

namespace boost::beast {
enum class role_type;
}

namespace cordma {

// A channel as Asio's AsyncReadStream and AsyncWriteStream. What holds for every operation:
//
// Lifetime: buffers stay valid until the handler runs, or until cancel(), close() or the destructor
//   has returned. Operations follow a stream that moves. Like a socket, it goes before its
//   io_context.
// Thread: any, but one at a time. A handler never runs inside the call, and runs on its associated
//   executor, or else on the reactor's. From a thread other than the reactor's, cancelling and
//   closing wait for the reactor's present turn.
// Order: reads are served in the order started, and so are writes.
// Errors: those of a socket, in asio::error. `eof` for a read after the peer's orderly end;
//   `connection_reset` if it was killed, aborted or cut off; `broken_pipe` for a write after
//   async_shutdown_send or the peer's close; `bad_descriptor` unless is_open().
// Cancellation: each type of cancellation, and cancel(), gives `operation_aborted`. Such a read or
//   write has moved no byte, and the stream goes on.
class asio_stream {
 public:
  using executor_type = boost::asio::any_io_executor;
  using lowest_layer_type = asio_stream;

  // Throws failure with invalid_argument if the channel belongs to another reactor.
  asio_stream(asio_reactor& loop, channel open)
      : executor_(detail::default_executor(detail::reactor_access::scheduler_of(loop).get())),
        state_(std::make_shared<detail::stream_state>(detail::reactor_access::scheduler_of(loop),
                                                      std::move(open))) {}
  // The other keeps its executor, on which its operations then fail.
  asio_stream(asio_stream&& other) noexcept
      : executor_(other.get_executor()), state_(std::move(other.state_)) {}
  asio_stream& operator=(asio_stream other) noexcept {
    std::swap(executor_, other.executor_);
    state_.swap(other.state_);
    return *this;
  }
  ~asio_stream() { close(); }

  // void(error_code, size_t). It takes from one message, into the first three buffers that are not
  // empty. If all are empty, it succeeds at once.
  template <class MutableBufferSequence, class Token>
  auto async_read_some(const MutableBufferSequence& buffers, Token&& token) {
    return initiate<detail::stream_call::read, Token>(token, buffers);
  }
  // void(error_code, size_t). It copies up to one frame, a little under the connection's
  // max_message_size, and waits only for a credit. If all buffers are empty, it succeeds at once.
  template <class ConstBufferSequence, class Token>
  auto async_write_some(const ConstBufferSequence& buffers, Token&& token) {
    return initiate<detail::stream_call::write, Token>(token, buffers);
  }

  // void(error_code). After the earlier writes the peer gets `eof`, and may go on writing.
  template <class Token>
  auto async_shutdown_send(Token&& token) {
    return initiate<detail::stream_call::shutdown_send, Token>(token);
  }
  // void(error_code). Cancels the reads, and closes after the earlier writes. It succeeds if the
  // peer's side holds all that was written, and gives `timed_out` after close_timeout. Cancelled,
  // the closing goes on in the background.
  template <class Token>
  auto async_close(Token&& token) {
    return initiate<detail::stream_call::close, Token>(token);
  }

  // Cancels all pending operations.
  void cancel() {
    if (state_) state_->cancel();
  }
  // The same, and closes in order in the background: the peer gets what was written, then `eof`.
  void close() {
    if (state_) state_->close();
  }
  // The same, but what is under way is lost, and the peer gets `connection_reset`.
  void abort() {
    if (state_) state_->abort();
  }
  bool is_open() const { return state_ && state_->is_open(); }

  // The full cause behind the latest error code that a handler got.
  error last_error() const { return state_ ? state_->last_error() : error(); }
  // For its transport, peer and counts. It is empty after close().
  const channel& underlying_channel() const {
    static const channel none;
    return state_ ? state_->underlying() : none;
  }

  executor_type get_executor() const noexcept { return executor_; }
  lowest_layer_type& lowest_layer() { return *this; }
  const lowest_layer_type& lowest_layer() const { return *this; }

  // What Beast's websocket::stream asks of a next layer.
  template <class Handler>
  friend void async_teardown(boost::beast::role_type, asio_stream& stream, Handler&& handler) {
    stream.async_close(std::forward<Handler>(handler));
  }
  friend void beast_close_socket(asio_stream& stream) { stream.close(); }

 private:
  template <detail::stream_call Call, class Token, class... Sequence>
  auto initiate(std::type_identity_t<Token>& token, const Sequence&... buffers) {
    using signature =
        std::conditional_t<detail::moves_bytes(Call), void(boost::system::error_code, std::size_t),
                           void(boost::system::error_code)>;
    return boost::asio::async_initiate<Token, signature>(
        detail::start_stream_call<Call>{executor_, state_}, token, buffers...);
  }

  executor_type executor_;
  std::shared_ptr<detail::stream_state> state_;
};

}  // namespace cordma
