#include <sys/uio.h>

#include <cerrno>

#include <cordma/lib/memory/memory_file.hpp>
#include <cordma/lib/transport/shm/peer_memory.hpp>

namespace cordma::detail::shm {
namespace {

// A mapping of a block that the peer has freed costs only address space.
constexpr std::size_t most_mappings = 1024;

iovec remote_part(std::uint64_t address, std::size_t size) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it points into another process.
  return {reinterpret_cast<void*>(address), size};
}

}  // namespace

result<std::span<std::byte>> peer_arena::block_at(std::uint64_t offset, std::uint64_t size) {
  if (const auto known = blocks_.find(offset);
      known != blocks_.end() && known->second.bytes().size() == size) {
    return known->second.bytes();
  }
  auto mapped = map_from_peer(file_.get(), offset, size);
  if (!mapped) return mapped.error();
  if (blocks_.size() == most_mappings) blocks_.clear();
  return (blocks_[offset] = std::move(*mapped)).bytes();
}

// Before each copy: the peer may have ended, and its id have been reused.
bool peer_process::is_the_peer() const {
  std::uint64_t found = ~proof_;
  const iovec local{&found, sizeof found};
  const iovec remote = remote_part(proof_address_, sizeof found);
  return ::process_vm_readv(id_, &local, 1, &remote, 1, 0) == sizeof found && found == proof_;
}

peer_process::outcome peer_process::copy(bool writing, std::span<std::byte> local,
                                         std::uint64_t address) {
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

}  // namespace cordma::detail::shm
