// Frames made byte by byte, with none of the library's code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace test {

using frame_bytes = std::vector<std::byte>;

// Spaces are passed over.
frame_bytes from_hex(std::string_view digits);
// From 02:00:00:00:00:01, 192.0.2.1, port 4000, to 02:00:00:00:00:02 and 192.0.2.2.
frame_bytes udp_frame(std::span<const std::byte> payload, std::uint16_t port = 5000);
frame_bytes udp_frame(std::string_view payload, std::uint16_t port = 5000);
// With those bytes at that offset; and the second with the IPv4 checksum made right again.
frame_bytes spoiled(frame_bytes frame, std::size_t offset, std::string_view hex);
frame_bytes altered(frame_bytes frame, std::size_t offset, std::string_view hex);

}  // namespace test
