#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/exposed_access.hpp>

namespace cordma::detail {
namespace {

// Has the kernel load the word, or add 0 to it, with a futex call that wakes nobody.
bool can_touch(std::uintptr_t address, bool writing) {
  std::uint32_t unused = 0;
  address -= address % sizeof unused;
  const long outcome =
      writing ? ::syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0UL, address,
                          FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0))
              : ::syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, &unused, 0);
  return outcome >= 0 || errno != EFAULT;
}

bool copy_exposed(const iovec& own, const iovec& exposed, bool writing) {
  if (own.iov_len == 0) return true;
  // The exposed memory is the call's local side, which the kernel copies without pinning it first.
  const ssize_t moved =
      (writing ? ::process_vm_readv : ::process_vm_writev)(::getpid(), &exposed, 1, &own, 1, 0);
  if (moved >= 0 || errno == EFAULT) return moved == static_cast<ssize_t>(own.iov_len);

  // A seccomp filter forbids those calls, so each page is tried before the copy.
  const auto start = reinterpret_cast<std::uintptr_t>(exposed.iov_base);
  for (auto at = start; at < start + exposed.iov_len; at = round_up(at + 1, page_size())) {
    if (!can_touch(at, writing)) return false;
  }
  std::memcpy((writing ? exposed : own).iov_base, (writing ? own : exposed).iov_base, own.iov_len);
  return true;
}

}  // namespace

bool read_exposed(std::span<const std::byte> exposed, std::byte* to) {
  return copy_exposed({to, exposed.size()},
                      {const_cast<std::byte*>(exposed.data()), exposed.size()}, false);
}

bool write_exposed(const std::byte* from, std::span<std::byte> exposed) {
  return copy_exposed({const_cast<std::byte*>(from), exposed.size()},
                      {exposed.data(), exposed.size()}, true);
}

bool is_readable(const std::byte* place) {
  return can_touch(reinterpret_cast<std::uintptr_t>(place), false);
}

bool is_writable(std::byte* place) {
  return can_touch(reinterpret_cast<std::uintptr_t>(place), true);
}

error exposed_memory_lost() {
  return {errc::access_denied,
          "the peer reached for exposed memory that this process has unmapped or protected"};
}

}  // namespace cordma::detail
