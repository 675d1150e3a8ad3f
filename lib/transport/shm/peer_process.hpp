#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/transport/shm/segment.hpp>

namespace cordma::detail::shm {

// Copies to and from a peer with process_vm_readv and process_vm_writev, which containers and
// ptrace rules often forbid.
class peer_process {
 public:
  enum class outcome { done, unavailable, bad_address };

  // An id of 0 stands for a process that this one cannot see.
  peer_process(pid_t id, std::uint64_t proof_address, std::uint64_t proof)
      : id_(id), proof_address_(proof_address), proof_(proof), usable_{id != 0, id != 0} {}

  outcome read(std::span<std::byte> into, std::uint64_t address);
  // The kernel reads `target` when the call begins, so until then the owner can empty it.
  outcome write(std::span<std::byte> from, const shared_iovec& target);

 private:
  outcome copy(bool writing, std::span<std::byte> local, const void* remote);
  bool is_the_peer() const;

  pid_t id_;
  std::uint64_t proof_address_;
  std::uint64_t proof_;
  std::array<bool, 2> usable_;
};

// False only if each thread of the process, other than the caller, was seen stopped, asleep or
// gone.
bool may_be_running(pid_t process);

}  // namespace cordma::detail::shm
