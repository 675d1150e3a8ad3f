// The first message of each side of a channel. docs/channel-protocol.md has the format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// What one side can take.
struct channel_terms {
  // Receives that are kept for a note, an acknowledgement and the end.
  static constexpr std::uint32_t reserved_receives = 3;
  static constexpr std::uint32_t widest_window = 4096;
  static constexpr std::uint32_t smallest_frame = 64;
  static constexpr std::uint32_t largest_frame = 64 << 10;

  // Errors: invalid_argument, if a connection with these options cannot carry a channel.
  static result<channel_terms> of(std::uint32_t recv_depth, std::size_t receive_size,
                                  std::size_t max_message_size);

  std::uint32_t window;  // the credits that the peer starts with
  std::uint32_t frame_size;
  std::uint64_t max_message_size;
};

struct channel_hello {
  static constexpr std::uint16_t version = 1;
  static constexpr std::size_t size = 28;

  // Whether it is a hello of any version, and so deserves ours in return.
  static bool is_meant(std::span<const std::byte> bytes);
  // The peer's terms. Errors: protocol_error.
  static result<channel_terms> read(std::span<const std::byte> bytes, bool from_initiator);
  static std::array<std::byte, size> write(const channel_terms& terms, bool from_initiator);
};

}  // namespace cordma::detail
