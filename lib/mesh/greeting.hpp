// The first message of each side of a mesh's connection. docs/mesh.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

struct mesh_greeting {
  // The caller says hello, and gets one of the others.
  enum class word : std::uint16_t { hello = 1, welcome, later, no_room };

  static constexpr std::uint16_t version = 1;
  static constexpr std::size_t header_size = 20;
  static constexpr std::size_t longest_address = 128;

  // Whether it is a greeting of any version, and so deserves ours in return.
  static bool is_meant(std::span<const std::byte> bytes);
  // Errors: protocol_error.
  static result<mesh_greeting> read(std::span<const std::byte> bytes, bool from_caller);
  std::vector<std::byte> write() const;

  word says;
  std::uint64_t instance;  // random, and new each time that a mesh is opened
  std::string address;     // in a hello: where the caller listens, not yet checked
};

}  // namespace cordma::detail
