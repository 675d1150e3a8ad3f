// Starts the operations of an asio_stream, and gives their results Asio's own form.
#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include <cordma/coro/asio/completion.hpp>
#include <cordma/coro/asio/stream_state.hpp>
#include <cordma/coro/asio/tokens.hpp>

namespace cordma::detail {

enum class stream_call { read, write, shutdown_send, close };

constexpr bool moves_bytes(stream_call call) {
  return call == stream_call::read || call == stream_call::write;
}

// The error code that a socket would give. Asio's constants are in the system category, and equal
// no other.
inline boost::system::error_code socket_code(const error& cause, stream_call call) {
  namespace codes = boost::asio::error;
  if (cause == errc::closed && call == stream_call::read) return codes::eof;
  if (cause == errc::closed) return codes::broken_pipe;
  if (cause == errc::peer_lost) return codes::connection_reset;
  return {cause.code().default_error_condition().value(), boost::system::system_category()};
}

template <stream_call Call, class Handler>
struct stream_handler {
  using executor_type = boost::asio::associated_executor_t<Handler, boost::asio::any_io_executor>;
  using allocator_type = decltype(allocator_of(std::declval<Handler>()));
  using cancellation_slot_type = boost::asio::associated_cancellation_slot_t<Handler>;

  executor_type get_executor() const noexcept {
    return boost::asio::get_associated_executor(handler, fallback);
  }
  allocator_type get_allocator() const noexcept { return allocator_of(handler); }
  cancellation_slot_type get_cancellation_slot() const noexcept {
    return boost::asio::get_associated_cancellation_slot(handler);
  }

  template <class T>
  void operator()(result<T> outcome) {
    if (gathered) state->give_back(std::move(gathered));
    if (!outcome) {
      state->record_error(outcome.error());
      return (*this)(socket_code(outcome.error(), Call), 0);
    }
    if constexpr (Call == stream_call::read) size = *outcome;
    (*this)(boost::system::error_code(), size);
  }

  void operator()(boost::system::error_code code, [[maybe_unused]] std::size_t moved) {
    if constexpr (moves_bytes(Call)) {
      std::move(handler)(code, moved);
    } else {
      std::move(handler)(code);
    }
  }

  Handler handler;
  boost::asio::any_io_executor fallback;
  std::shared_ptr<stream_state> state;
  std::size_t size = 0;  // of a write
  stream_state::frame_memory gathered = {};
};

// The first buffers of the sequence that are not empty.
template <class Parts, class Buffer, class Sequence>
Parts first_parts(const Sequence& buffers) {
  using part = typename Parts::value_type;
  Parts parts;
  auto next = parts.begin();
  const auto end = boost::asio::buffer_sequence_end(buffers);
  for (auto at = boost::asio::buffer_sequence_begin(buffers); at != end && next != parts.end();
       ++at) {
    const Buffer each(*at);
    if (each.size() != 0) *next++ = {static_cast<typename part::pointer>(each.data()), each.size()};
  }
  return parts;
}

template <stream_call Call>
struct start_stream_call {
  using executor_type = boost::asio::any_io_executor;
  executor_type get_executor() const noexcept { return executor; }

  template <class Handler, class... Sequence>
  void operator()(Handler&& given, const Sequence&... buffers) const {
    stream_handler<Call, std::decay_t<Handler>> handler{std::forward<Handler>(given), executor,
                                                        state};
    if (!state || !state->is_open()) {
      if (state) state->record_error({errc::closed, "the stream is not open"});
      complete(std::move(handler), boost::asio::error::bad_descriptor);
    } else if constexpr (Call == stream_call::read) {
      read(std::move(handler), buffers...);
    } else if constexpr (Call == stream_call::write) {
      write(std::move(handler), buffers...);
    } else {
      (Call == stream_call::close ? state->close_in_order()
                                  : state->shutdown_send())(std::move(handler));
    }
  }

  template <class Handler>
  void complete(Handler handler, boost::system::error_code code = {}) const {
    boost::asio::post(executor, boost::asio::append(std::move(handler), code, std::size_t{0}));
  }

  template <class Handler, class Sequence>
  void read(Handler handler, const Sequence& buffers) const {
    const auto into = first_parts<stream_reader::destination, boost::asio::mutable_buffer>(buffers);
    if (into[0].empty()) return complete(std::move(handler));
    state->read(into)(std::move(handler));
  }

  // Small buffers are gathered, since a frame for each would use up the credits.
  template <class Handler, class Sequence>
  void write(Handler handler, const Sequence& buffers) const {
    auto [bytes, second] =
        first_parts<std::array<std::span<const std::byte>, 2>, boost::asio::const_buffer>(buffers);
    if (bytes.empty()) return complete(std::move(handler));
    const std::size_t most = state->frame_size();
    if (bytes.size() < most && !second.empty()) {
      handler.gathered = state->take_frame();
      std::byte* const frame = handler.gathered.get();
      bytes = {frame, boost::asio::buffer_copy(boost::asio::buffer(frame, most), buffers)};
    }
    handler.size = std::min(bytes.size(), most);
    state->write(bytes.first(handler.size))(std::move(handler));
  }

  executor_type executor;
  std::shared_ptr<stream_state> state;
};

}  // namespace cordma::detail
