#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// An address as a user wrote it, parsed but not resolved.
struct address {
  std::string scheme;  // in lower case; empty where any transport will do
  std::string host;    // without brackets
  std::uint16_t port = 0;
  std::string name;  // in place of host and port: the rest of shm://name or shm:///path
};

result<address> parse_address(std::string_view written);

std::string to_string(const address& where);

// Returns the text without the white space around it.
std::string_view trimmed(std::string_view written);

}  // namespace cordma::detail
