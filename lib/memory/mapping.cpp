#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

mapping::~mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

result<mapping> mapping::anonymous(std::size_t size) {
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    const int number = errno;
    return from_errno(text("mmap of ", size, " bytes"), number);
  }
  mapping made;
  made.bytes_ = {static_cast<std::byte*>(start), size};
  return made;
}

}  // namespace cordma::detail
