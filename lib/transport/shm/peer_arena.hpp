#pragma once

#include <sys/types.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail::shm {

// Where a process keeps the file of its allocated buffers.
struct arena_name {
  pid_t process;
  std::uint32_t descriptor;
  std::uint64_t inode;  // It tells the file from another that has come to have the same two.

  friend auto operator<=>(const arena_name&, const arena_name&) = default;
};

// Maps the blocks of a peer's arena as they are needed. The peer never hands the file out: we open
// it through /proc, which the kernel allows only to a process that has that reach anyway.
class peer_arena {
 public:
  explicit peer_arena(arena_name name) : name_(name), is_out_of_reach_(name.process == 0) {}

  // The span is valid until the next call, and empty if the block cannot be mapped here.
  // Errors: protocol_error.
  result<std::span<std::byte>> block_at(std::uint64_t offset, std::uint64_t size) {
    const auto known = blocks_.find(offset);
    if (known == blocks_.end() || known->second.bytes().size() != size) return map(offset, size);
    return known->second.bytes();
  }

 private:
  result<std::span<std::byte>> map(std::uint64_t offset, std::uint64_t size);
  bool open();

  arena_name name_;
  bool is_out_of_reach_;
  file_descriptor file_;
  std::unordered_map<std::uint64_t, mapping> blocks_;
};

}  // namespace cordma::detail::shm
