#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <cordma/coro/connection/carrier.hpp>
#include <cordma/lib/channel/protocol.hpp>

namespace cordma::detail {

// Puts frames on the connection. Each of its calls gives false if nothing happened.
class frame_writer : pinned {
 public:
  frame_writer(carrier& wire, channel_protocol& protocol)
      : wire_(wire),
        protocol_(protocol),
        frame_(std::make_unique_for_overwrite<std::byte[]>(protocol.max_body_size() +
                                                           frame_trailer::size)) {}

  [[gnu::always_inline]] bool write(frame_kind kind, std::span<const std::byte> body = {}) {
    if (costs_a_credit(kind) && !protocol_.has_credit()) return false;
    copy_bytes(body, frame_.get());
    return finish(kind, body.size());
  }

  // A `first` or an `offer`.
  bool announce(frame_kind kind, std::span<const std::byte> data, std::uint64_t message_size) {
    if (!protocol_.has_credit()) return false;
    copy_bytes(data, frame_.get());
    store_little(&frame_[data.size()], message_size);
    return finish(kind, data.size() + size_field);
  }

 private:
  [[gnu::always_inline]] bool finish(frame_kind kind, std::size_t body_size) {
    const frame_trailer trailer = protocol_.trailer_for(kind, wire_.leases_held());
    store_little(&frame_[body_size], trailer.pack());
    if (!wire_.send({frame_.get(), body_size + frame_trailer::size})) return false;
    protocol_.note_sent(trailer);
    return true;
  }

  carrier& wire_;
  channel_protocol& protocol_;
  std::unique_ptr<std::byte[]> frame_;
};

}  // namespace cordma::detail
