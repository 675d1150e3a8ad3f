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

  channel_sender(connection_access& lower, channel_protocol& protocol, channel_stats& totals)
      : channel_half(lower, protocol, totals), frames_(lower, protocol) {}

  // The usual case of a send. False if nothing happened.
  [[gnu::always_inline]] bool send_at_once(std::span<const std::byte> bytes) {
    if (bytes.size() >= short_below_ || !is_empty(waiting_) ||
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
  // The notes, grants and acks that no other frame has made needless.
  void send_what_is_due() {
    if (const auto kind = protocol_.due_frame(connection_.leases_held())) [[unlikely]] {
      send_due(*kind);
    }
  }

  // Whether the peer or the device may be using its memory, so that it cannot end at once.
  bool is_posted(const operation& pending) const;
  // It ends at once unless it is posted.
  void stop(operation& pending);

  // New sends fail with the cause.
  void close(const error& cause);
  // After the connection's end. All that is left fails, too.
  void end(const error& cause);
  bool has_lost_something() const { return lost_ || !connection_.was_delivered(last_data_); }

 private:
  enum class stage { fresh, in_parts, offered };

  static bool is_shutdown(const operation& pending) {
    return pending.plan().kind == &channel_kinds::shut_down;
  }
  static std::span<const std::byte> bytes_of(const operation& send) {
    const slice* memory = slice_of(send);
    return memory != nullptr ? memory->bytes() : send.arguments<std::span<const std::byte>>();
  }
  void count(std::size_t size) {
    ++totals_.messages_sent;
    totals_.bytes_sent += size;
    last_data_ = connection_.last_ticket();
  }
  // Each is false if it must wait for news.
  bool step(operation& first);
  bool send_part(operation& first, std::span<const std::byte> bytes);
  bool follow_offer(operation& first, const slice& memory);
  bool expose(const slice& memory);

  void send_due(frame_kind kind);
  void refuse_sends(const error& cause);
  void forget_first();

  frame_writer frames_;
  std::size_t short_below_ = protocol_.max_short_message() + 1;
  error refusal_;
  bool closed_here_ = false;
  bool ended_ = false;
  bool lost_ = false;
  connection_access::ticket last_data_ = 0;

  // Of the first operation.
  stage stage_ = stage::fresh;
  std::size_t sent_ = 0;
  std::optional<grant> exposure_;
  connection_access::ticket exposing_ = 0;
};

}  // namespace cordma::detail
