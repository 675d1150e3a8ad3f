#include <dirent.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/first_line.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/shm/peer_process.hpp>

namespace cordma::detail::shm {
namespace {

static_assert(sizeof(shared_iovec) == sizeof(iovec));

iovec remote_part(std::uint64_t address, std::size_t size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it points into another process.
  return {reinterpret_cast<void*>(address), size};
}

}  // namespace

peer_process::outcome peer_process::read(std::span<std::byte> into, std::uint64_t address) {
  const iovec source = remote_part(address, into.size());
  return copy(false, into, &source);
}

peer_process::outcome peer_process::write(std::span<std::byte> from, const shared_iovec& target) {
  return copy(true, from, &target);
}

peer_process::outcome peer_process::copy(bool writing, std::span<std::byte> local,
                                         const void* remote) {
  bool& usable = usable_[writing ? 1 : 0];
  if (usable && is_the_peer()) {
    const iovec here{local.data(), local.size()};
    const ssize_t moved = (writing ? ::process_vm_writev : ::process_vm_readv)(
        id_, &here, 1, static_cast<const iovec*>(remote), 1, 0);
    if (moved == static_cast<ssize_t>(local.size())) return outcome::done;
    if (moved == 0) return outcome::unavailable;  // The owner has emptied the target.
    if (moved > 0 || errno == EFAULT) return outcome::bad_address;
  }
  usable = false;
  return outcome::unavailable;
}

// Checked before each copy, because the peer may have ended and its process id been reused.
bool peer_process::is_the_peer() const {
  std::uint64_t found = ~proof_;
  const iovec local{&found, sizeof found};
  const iovec remote = remote_part(proof_address_, sizeof found);
  return ::process_vm_readv(id_, &local, 1, &remote, 1, 0) == sizeof found && found == proof_;
}

bool may_be_running(pid_t process) {
  const std::string folder = text("/proc/", process, "/task/");
  const c_handle<DIR, ::closedir> threads(::opendir(folder.c_str()));
  if (!threads) return true;
  const std::string caller = std::to_string(::gettid());
  while (const dirent* each = ::readdir(threads.get())) {
    if (each->d_name[0] == '.' || each->d_name == caller) continue;
    // The state follows the name, which is in brackets. A thread in state D may be within a copy.
    const std::string status = first_line_of(folder + each->d_name + "/stat");
    const std::size_t state = status.rfind(") ");
    if (state == std::string::npos || status[state + 2] == 'R' || status[state + 2] == 'D') {
      return true;
    }
  }
  return false;
}

}  // namespace cordma::detail::shm
