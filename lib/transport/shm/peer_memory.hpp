// The two ways to touch a peer's memory without its help.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail::shm {

// Maps the blocks of a peer's arena as they are needed.
class peer_arena {
 public:
  explicit peer_arena(file_descriptor file) : file_(std::move(file)) {}

  // Valid until the next call.
  result<std::span<std::byte>> block_at(std::uint64_t offset, std::uint64_t size);

 private:
  file_descriptor file_;
  std::unordered_map<std::uint64_t, mapping> blocks_;
};

// process_vm_readv and process_vm_writev, which containers and ptrace rules often forbid.
class peer_process {
 public:
  enum class outcome { done, unavailable, bad_address };

  peer_process() = default;
  peer_process(pid_t id, std::uint64_t proof_address, std::uint64_t proof)
      : id_(id), proof_address_(proof_address), proof_(proof), usable_{id != 0, id != 0} {}

  bool may_work(bool writing) const { return usable_[writing ? 1 : 0]; }
  outcome copy(bool writing, std::span<std::byte> local, std::uint64_t address);

 private:
  bool is_the_peer() const;

  pid_t id_ = 0;
  std::uint64_t proof_address_ = 0;
  std::uint64_t proof_ = 0;
  std::array<bool, 2> usable_{};
};

}  // namespace cordma::detail::shm
