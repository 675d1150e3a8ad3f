// The two ways to access a peer's memory without its help: a mapping, or a copy by the kernel.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/memory/memory_file.hpp>

namespace cordma::detail::shm {

// Maps the blocks of a peer's arena as they are needed.
class peer_arena {
 public:
  explicit peer_arena(file_descriptor file) : file_(std::move(file)) {}

  // The span is valid until the next call.
  result<std::span<std::byte>> block_at(std::uint64_t offset, std::uint64_t size) {
    if (const auto known = blocks_.find(offset);
        known != blocks_.end() && known->second.bytes().size() == size) {
      return known->second.bytes();
    }
    auto mapped = map_from_peer(file_.get(), offset, size);
    if (!mapped) return mapped.error();
    if (blocks_.size() == most_mappings) blocks_.clear();
    return (blocks_[offset] = std::move(*mapped)).bytes();
  }

 private:
  // A mapping of a block that the peer has freed costs only address space.
  static constexpr std::size_t most_mappings = 1024;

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
  outcome copy(bool writing, std::span<std::byte> local, std::uint64_t address) {
    if (may_work(writing) && is_the_peer()) {
      const iovec here{local.data(), local.size()};
      const iovec there = remote_part(address, local.size());
      const ssize_t moved =
          (writing ? ::process_vm_writev : ::process_vm_readv)(id_, &here, 1, &there, 1, 0);
      if (moved == static_cast<ssize_t>(local.size())) return outcome::done;
      if (moved >= 0 || errno == EFAULT) return outcome::bad_address;
    }
    usable_[writing ? 1 : 0] = false;
    return outcome::unavailable;
  }

 private:
  static iovec remote_part(std::uint64_t address, std::size_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it points into another process.
    return {reinterpret_cast<void*>(address), size};
  }

  // Checked before each copy, because the peer may have ended and its process id been reused.
  bool is_the_peer() const {
    std::uint64_t found = ~proof_;
    const iovec local{&found, sizeof found};
    const iovec remote = remote_part(proof_address_, sizeof found);
    return ::process_vm_readv(id_, &local, 1, &remote, 1, 0) == sizeof found && found == proof_;
  }

  pid_t id_ = 0;
  std::uint64_t proof_address_ = 0;
  std::uint64_t proof_ = 0;
  std::array<bool, 2> usable_{};
};

}  // namespace cordma::detail::shm
