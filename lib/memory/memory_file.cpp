#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>

#include <cordma/lib/base/standard_streams.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/memory_file.hpp>

namespace cordma::detail {
namespace {

// Maps the file over an anonymous mapping, because the kernel refuses an absurd size only for
// those.
result<> map_over(const mapping& place, int file, std::uint64_t offset) {
  if (::mmap(place.bytes().data(), place.bytes().size(), PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, file, static_cast<off_t>(offset)) == MAP_FAILED) {
    return from_errno("mmap", errno);
  }
  return {};
}

// On older kernels any signal makes fallocate undo its work, so under a profiler's timer a long
// call would never finish. Hence each interruption halves the step. Returns an errno, or 0.
int allocate_pages(int file, std::uint64_t offset, std::size_t size) {
  for (std::size_t done = 0, step = size; done < size;) {
    step = std::min(step, size - done);
    if (::fallocate(file, 0, static_cast<off_t>(offset + done), static_cast<off_t>(step)) == 0) {
      done += step;
    } else if (errno == EINTR) {
      step = round_up((step + 1) / 2, page_size());
    } else {
      const int number = errno;
      if (done != 0) free_pages(file, offset, done);
      return number;
    }
  }
  return 0;
}

error bad_file(std::string_view why) {
  return {errc::protocol_error, text("the peer's shared memory ", why)};
}

}  // namespace

result<file_descriptor> make_memory_file(const char* label) {
  const standard_streams_reserved meanwhile;
  file_descriptor file(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return from_errno("memfd_create", errno);
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    return from_errno("fcntl(F_ADD_SEALS)", errno);
  }
  return file;
}

result<mapping> allocate_in(int file, std::uint64_t offset, std::size_t size,
                            const placement& where) {
  auto place =
      where.wanted.huge_pages ? mapping::aligned(size, huge_page_size()) : mapping::anonymous(size);
  if (!place) return place;
  rlimit limit{};
  // Going over this limit would raise SIGXFSZ.
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
    return error(errc::resource_limit,
                 text(size, " bytes of shared memory exceed the file size limit (RLIMIT_FSIZE) of ",
                      limit.rlim_cur, "; raise it with `ulimit -f`"));
  }
  // The NUMA policy is set through a mapping, and must be set before the pages are allocated.
  if (auto mapped = map_over(*place, file, offset); !mapped) return mapped.error();
  if (auto placed = where.apply_to(*place); !placed) return placed.error();
  if (const int number = allocate_pages(file, offset, size); number != 0) {
    where.withdraw_from(*place);
    return from_errno(text("fallocate of ", size, " shared bytes"), number);
  }
  return place;
}

void free_pages(int file, std::uint64_t offset, std::size_t size) {
  ::fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(round_up(size, page_size())));
}

result<mapping> map_from_peer(int file, std::uint64_t offset, std::uint64_t size) {
  struct stat status{};
  struct statfs system{};
  const int seals = ::fcntl(file, F_GET_SEALS);
  // A file of huge pages can be sealed too, but touching it can raise SIGBUS.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstatfs(file, &system) != 0 ||
      system.f_type != TMPFS_MAGIC || ::fstat(file, &status) != 0) {
    return bad_file("is not a memfd that is sealed against shrinking");
  }
  const auto length = static_cast<std::uint64_t>(status.st_size);
  if (size == 0 || offset % page_size() != 0 || offset > length || size > length - offset) {
    return bad_file("does not have the part that the peer named");
  }
  auto place = mapping::anonymous(size);
  if (!place) return place;
  if (auto mapped = map_over(*place, file, offset); !mapped) {
    if (mapped.error() == errc::resource_limit) return mapped.error();
    return bad_file(text("cannot be mapped: ", error_access::detail(mapped.error())));
  }
  return place;
}

}  // namespace cordma::detail
