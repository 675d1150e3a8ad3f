#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/standard_streams.hpp>

namespace cordma::detail {
namespace {

constexpr int standard_streams = 3;

// All threads share the placeholders, so the last guard removes them.
struct reservation {
  process_mark process;
  unsigned guards = 0;
  std::array<bool, standard_streams> has_placeholder{};
};

constinit process_wide<reservation> stream_reservation;

// The program may have put a file of its own there meanwhile.
bool is_placeholder(int fd) {
  const int flags = ::fcntl(fd, F_GETFL);
  return flags >= 0 && (flags & O_PATH) != 0;
}

}  // namespace

standard_streams_reserved::standard_streams_reserved() {
  const int before = errno;
  const auto held = stream_reservation.lock();
  if (std::exchange(held->process, {}).is_inherited()) held->guards = 0;
  ++held->guards;
  for (int fd = 0; fd < standard_streams; ++fd) {
    if (::fcntl(fd, F_GETFD) >= 0) continue;
    const int lowest = ::open("/", O_PATH | O_CLOEXEC);
    if (lowest >= standard_streams) {
      ::close(lowest);
    } else if (lowest >= 0) {
      held->has_placeholder[lowest] = true;
    }
  }
  errno = before;
}

standard_streams_reserved::~standard_streams_reserved() {
  const int before = errno;
  const auto held = stream_reservation.lock();
  if (--held->guards != 0) return;
  for (int fd = 0; fd < standard_streams; ++fd) {
    if (std::exchange(held->has_placeholder[fd], false) && is_placeholder(fd)) ::close(fd);
  }
  errno = before;
}

}  // namespace cordma::detail
