#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <cordma/cordma.hpp>

namespace example {

// A file that takes its name only when it is whole and on disk. Until then it has a temporary one,
// and destroying this removes it.
class pending_file {
 public:
  pending_file(cordma::reactor& reactor, std::filesystem::path target)
      : reactor_(reactor),
        target_(std::move(target)),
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

  cordma::task<> append(std::span<const std::byte> bytes) {
    const auto written = co_await reactor_.write_at(fd_, bytes, size_).shielded();
    if (!written) {
      throw std::runtime_error("cannot write " + target_.string() + ": " +
                               written.error().message());
    }
    size_ += *written;
  }

  // Replaces what had the name, in one step.
  cordma::task<> commit() {
    return reactor_.offload([this] { put_in_place(); });
  }

 private:
  void put_in_place() {
    require(fsync(fd_) == 0, "sync");
    require(rename(temporary_.c_str(), target_.c_str()) == 0, "put in place");
    committed_ = true;
    close(fd_);
    fd_ = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(fd_ >= 0 && fsync(fd_) == 0, "sync the directory of");
  }

  void require(bool succeeded, const char* action) const {
    if (succeeded) return;
    const std::error_code cause(errno, std::generic_category());
    throw std::system_error(cause, "cannot " + (action + (" " + target_.string())));
  }

  cordma::reactor& reactor_;
  std::filesystem::path target_, temporary_;
  int fd_;
  std::uint64_t size_ = 0;
  bool committed_ = false;
};

}  // namespace example
