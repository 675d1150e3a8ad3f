// What the key-value server and its clients say. Values never travel in messages:
//
//   put    The client exposes the value and sends its region. The server reads it, and answers.
//   get    The server exposes the value and answers with its region. The client reads it, and says
//          `done`.
//   erase  The server answers.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <cordma/cordma.hpp>

namespace kv {

using clock = std::chrono::steady_clock;

constexpr std::size_t max_key_size = 200;
constexpr std::size_t max_value_size = 16 << 20;
constexpr cordma::connection_options link_options{
    .max_message_size = 256, .send_depth = 16, .recv_depth = 4};

enum class word : std::uint8_t { get, put, erase, done, ok, missing, full, bad_request };

// One message: a byte, the 24 bytes of a region, and the key.
struct frame {
  word says;
  cordma::remote_region value = {};
  std::string key = {};
};

std::vector<std::byte> encode(const frame& given);
// Nothing if it is malformed, or its key or value is over the limit.
std::optional<frame> decode(std::span<const std::byte> bytes);

}  // namespace kv
