#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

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
