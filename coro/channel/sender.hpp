#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include <cordma/coro/channel/channel_half.hpp>
#include <cordma/coro/channel/frame_writer.hpp>

namespace cordma::detail {

// The sending half of a channel.
class channel_sender final : public channel_half {
 public:
  // Below this, copying is quicker than the round trips of an offer, and needs no waiting reader.
  static constexpr std::size_t smallest_offer = std::size_t{64} << 10;

  channel_sender(connection_access& underlying, channel_protocol& protocol, channel_stats& totals,
                 lifecycle& life)
      : channel_half(underlying, protocol, totals), life_(life), frames_(underlying, protocol) {}

  // Sends a message of one frame, if nothing is in its way. False if nothing happened.
  [[gnu::always_inline]] bool try_send_whole(std::span<const std::byte> bytes) {
    if (bytes.size() >= short_below_ || !waiting_.empty() ||
        !frames_.write(frame_kind::whole, bytes)) {
      return false;
    }
    count(bytes.size());
    return true;
  }
  // Puts a send or a shutdown in line, or fails it.
  void add(operation& started);

  void advance();
  // False while there is no room for it.
  bool send_end();
  // The notices, grants and acks that no other frame has made needless.
  void send_what_is_due() {
    if (const auto kind = protocol_.due_frame(connection_.leases_held())) [[unlikely]] {
      send_due(*kind);
    }
  }

  // Whether the peer or the device may be using its memory, so that it cannot end at once.
  bool is_posted(const operation& pending) const;
  // It ends at once unless it is posted.
  void stop(operation& pending);

  // The lifecycle refuses new sends from now on.
  void close() { short_below_ = 0; }
  // After the connection's end and the lifecycle's. All that is left fails.
  void end();

 private:
  enum class stage { fresh, in_parts, offered };

  static bool is_shutdown(const operation& pending) {
    return &pending.type() == &channel_shutdown_type;
  }
  static std::span<const std::byte> bytes_of(const operation& send) {
    const slice* memory = slice_of(send);
    return memory != nullptr ? memory->bytes() : send.request<std::span<const std::byte>>();
  }
  void count(std::size_t size) {
    ++totals_.messages_sent;
    totals_.bytes_sent += size;
    last_data_ = connection_.last_ticket();
  }
  // Each is false if it must wait for an event.
  bool step(operation& first);
  bool send_part(operation& first, std::span<const std::byte> bytes);
  bool advance_offer(operation& first, const slice& memory);
  bool expose(const slice& memory);

  void send_due(frame_kind kind);
  error refusal_after_shutdown() const;
  void forget_first();

  lifecycle& life_;
  frame_writer frames_;
  std::size_t short_below_ = protocol_.max_short_message() + 1;
  connection_access::ticket last_data_ = 0;

  // Of the first operation.
  stage stage_ = stage::fresh;
  std::size_t sent_ = 0;
  std::optional<grant> exposure_;
  connection_access::ticket exposing_ = 0;
};

}  // namespace cordma::detail
