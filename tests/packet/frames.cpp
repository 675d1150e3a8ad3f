#include "tests/packet/frames.hpp"

#include <algorithm>
#include <string>

namespace test {
namespace {

void put_word(frame_bytes& frame, std::size_t offset, std::size_t value) {
  frame.at(offset) = static_cast<std::byte>(value >> 8);
  frame.at(offset + 1) = static_cast<std::byte>(value);
}

frame_bytes with_checksum(frame_bytes frame) {
  put_word(frame, 24, 0);
  const std::size_t end = 14 + 4 * (std::to_integer<std::size_t>(frame[14]) & 0xf);
  std::size_t sum = 0;
  for (std::size_t at = 14; at < end; ++at) {
    sum += std::to_integer<std::size_t>(frame.at(at)) << (at % 2 == 0 ? 8 : 0);
  }
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  put_word(frame, 24, ~sum);
  return frame;
}

}  // namespace

frame_bytes from_hex(std::string_view digits) {
  std::string dense(digits);
  std::erase(dense, ' ');
  frame_bytes bytes;
  for (std::size_t at = 0; at < dense.size(); at += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(dense.substr(at, 2), nullptr, 16)));
  }
  return bytes;
}

frame_bytes udp_frame(std::span<const std::byte> payload, std::uint16_t port) {
  frame_bytes frame = from_hex(
      "020000000002 020000000001 0800  4500 0000 0000 4000 4011 0000 c0000201 c0000202"
      "0fa0 0000 0000 0000");
  put_word(frame, 16, 28 + payload.size());
  put_word(frame, 36, port);
  put_word(frame, 38, 8 + payload.size());
  frame.insert(frame.end(), payload.begin(), payload.end());
  return with_checksum(std::move(frame));
}

frame_bytes udp_frame(std::string_view payload, std::uint16_t port) {
  return udp_frame(std::as_bytes(std::span(payload)), port);
}

frame_bytes spoiled(frame_bytes frame, std::size_t offset, std::string_view hex) {
  for (const std::byte each : from_hex(hex)) frame.at(offset++) = each;
  return frame;
}

frame_bytes altered(frame_bytes frame, std::size_t offset, std::string_view hex) {
  return with_checksum(spoiled(std::move(frame), offset, hex));
}

}  // namespace test
