#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/coro/connection/connection_access.hpp>
#include <cordma/lib/channel/protocol.hpp>

namespace cordma::detail {

// Puts frames on the connection. Each of its calls gives false if nothing happened.
class frame_writer : immovable {
 public:
  frame_writer(connection_access& underlying, channel_protocol& protocol)
      : connection_(underlying), protocol_(protocol) {}

  [[gnu::always_inline]] bool write(frame_kind kind, std::span<const std::byte> body = {}) {
    std::array<std::byte, frame_trailer::size> tail;
    return finish(kind, body, tail);
  }

  // A `first` or an `offer`.
  bool announce(frame_kind kind, std::span<const std::byte> data, std::uint64_t message_size) {
    std::array<std::byte, size_field + frame_trailer::size> tail;
    store_little(tail.data(), message_size);
    return finish(kind, data, tail);
  }

 private:
  [[gnu::always_inline]] bool finish(frame_kind kind, std::span<const std::byte> data,
                                     std::span<std::byte> tail) {
    if (costs_a_credit(kind) && !protocol_.has_credit()) return false;
    const frame_trailer trailer = protocol_.trailer_for(kind, connection_.leases_held());
    store_little(tail.last(frame_trailer::size).data(), trailer.pack());
    if (!connection_.send(data, tail)) return false;
    protocol_.record_sent(trailer);
    return true;
  }

  connection_access& connection_;
  channel_protocol& protocol_;
};

}  // namespace cordma::detail
