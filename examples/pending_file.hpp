#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <system_error>
#include <utility>

namespace example {

// A file that takes its name only when it is whole and on disk. Until then it has a temporary one,
// and destroying this removes it.
class pending_file {
 public:
  explicit pending_file(std::filesystem::path target)
      : target_(std::move(target)),
        temporary_(target_.parent_path() / (".partial-" + std::to_string(std::random_device()()))),
        fd_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    require(fd_ >= 0, "create");
  }
  pending_file(const pending_file&) = delete;
  pending_file& operator=(const pending_file&) = delete;
  ~pending_file() {
    close(fd_);
    if (!committed_) unlink(temporary_.c_str());
  }

  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t written = write(fd_, bytes.data(), bytes.size());
      require(written >= 0, "write");
      bytes = bytes.subspan(static_cast<std::size_t>(written));
    }
  }

  // Replaces what had the name, in one step.
  void commit() {
    require(fsync(fd_) == 0, "sync");
    require(rename(temporary_.c_str(), target_.c_str()) == 0, "put in place");
    committed_ = true;
    close(fd_);
    fd_ = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(fd_ >= 0 && fsync(fd_) == 0, "sync the directory of");
  }

 private:
  void require(bool succeeded, const char* action) const {
    if (succeeded) return;
    const std::error_code cause(errno, std::generic_category());
    throw std::system_error(cause, "cannot " + (action + (" " + target_.string())));
  }

  std::filesystem::path target_, temporary_;
  int fd_;
  bool committed_ = false;
};

}  // namespace example
