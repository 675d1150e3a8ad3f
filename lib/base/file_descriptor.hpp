#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include <cordma/lib/base/standard_streams.hpp>

namespace cordma::detail {

// Owns a file descriptor, and closes it.
class file_descriptor {
 public:
  file_descriptor() = default;
  // A descriptor with the number of a closed standard stream is moved, so that the program's output
  // cannot reach it. If that fails, this is empty and errno says why.
  explicit file_descriptor(int fd) : fd_(fd) {
    if (fd < 0 || fd > STDERR_FILENO) return;
    fd_ = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(fd);
  }
  // For one that takes writes. Another thread could print to it before it is moved.
  static file_descriptor opened_by(auto open) {
    const standard_streams_reserved meanwhile;
    return file_descriptor(open());
  }
  file_descriptor(file_descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  file_descriptor& operator=(file_descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~file_descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// False, with errno set, on failure.
inline bool make_nonblocking(int fd) {
  const int flags = ::fcntl(fd, F_GETFL);
  return flags >= 0 && ::fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

}  // namespace cordma::detail
