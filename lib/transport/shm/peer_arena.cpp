#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/memory_file.hpp>
#include <cordma/lib/transport/shm/peer_arena.hpp>

namespace cordma::detail::shm {

result<std::span<std::byte>> peer_arena::map(std::uint64_t offset, std::uint64_t size) {
  constexpr std::size_t most_mappings = 1024;  // One of a freed block costs only address space.
  if (!file_ && !open()) return std::span<std::byte>();
  auto mapped = map_from_peer(file_.get(), offset, size);
  if (mapped.error() == errc::resource_limit) return std::span<std::byte>();
  if (!mapped) return mapped.error();
  if (blocks_.size() == most_mappings) blocks_.clear();
  return (blocks_[offset] = std::move(*mapped)).bytes();
}

// The flags guard against a peer that names a FIFO or a terminal.
bool peer_arena::open() {
  if (is_out_of_reach_) return false;
  const std::string path = text("/proc/", name_.process, "/fd/", name_.descriptor);
  auto file = file_descriptor::opened_by(
      [&] { return ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY); });
  if (!file && (errno == EMFILE || errno == ENFILE)) return false;
  struct stat status{};
  is_out_of_reach_ = !file || ::fstat(file.get(), &status) != 0 || status.st_ino != name_.inode;
  if (!is_out_of_reach_) file_ = std::move(file);
  return !is_out_of_reach_;
}

}  // namespace cordma::detail::shm
