#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

// Populating a page checks its protection, and changes none of its bytes.
bool is_mapped_read_only(std::span<const std::byte> bytes) {
  constexpr int populate_read = 22, populate_write = 23;  // MADV_*, which older headers lack
  const auto is_read_only = [](const std::byte& place) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(&place) % page_size();
    void* const page = const_cast<std::byte*>(&place - offset);
    return ::madvise(page, 1, populate_write) != 0 && errno == EINVAL &&
           ::madvise(page, 1, populate_read) == 0;
  };
  return !bytes.empty() && (is_read_only(bytes.front()) || is_read_only(bytes.back()));
}

mapping::~mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

result<mapping> mapping::anonymous(std::size_t size) {
  return with_flags(size, MAP_PRIVATE | MAP_ANONYMOUS);
}

result<mapping> mapping::aligned(std::size_t size, std::size_t alignment) {
  auto made = anonymous(size + alignment);
  if (!made) return made;
  const std::span<std::byte> all = made->bytes_;
  const auto address = reinterpret_cast<std::uintptr_t>(all.data());
  const std::size_t skipped = round_up(address, alignment) - address;
  made->bytes_ = all.subspan(skipped, size);
  for (const std::span<std::byte> spare : {all.first(skipped), all.subspan(skipped + size)}) {
    if (!spare.empty()) ::munmap(spare.data(), spare.size());
  }
  return made;
}

result<mapping> mapping::with_flags(std::size_t size, int flags) {
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) {
    const int number = errno;
    return from_errno(text("mmap of ", size, " bytes"), number);
  }
  mapping made;
  made.bytes_ = {static_cast<std::byte*>(start), size};
  return made;
}

}  // namespace cordma::detail
