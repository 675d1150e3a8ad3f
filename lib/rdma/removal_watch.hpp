#pragma once

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <cerrno>
#include <string>

#include <cordma/lib/base/file_descriptor.hpp>

namespace cordma::detail {

// Detects the removal of a device through sysfs. Soft-RoCE raises no event when it is removed, but
// waits for its users to close it. By then its sysfs entry is gone, and the kernel has sent a
// uevent.
class removal_watch {
 public:
  removal_watch() = default;
  explicit removal_watch(const ibv_device& adapter) : entry_(adapter.dev_path) {
    struct stat status{};
    if (::stat(entry_.c_str(), &status) != 0) {
      const std::size_t slash = entry_.rfind('/');
      was_gone_ = errno == ENOENT && slash != std::string::npos &&
                  ::stat(entry_.substr(0, slash).c_str(), &status) == 0;
      return;
    }
    inode_ = status.st_ino;
    auto made = file_descriptor::opened_by([&] {
      return ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
                      NETLINK_KOBJECT_UEVENT);
    });
    const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = kernel_uevent_group};
    if (made && ::bind(made.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) == 0) {
      uevents_ = std::move(made);
    }
  }

  // Readable after any uevent. Negative where there is no sysfs, or a sandbox refuses the socket.
  int descriptor() const { return uevents_.get(); }
  // Drains the uevents and checks sysfs. A uevent is only a hint to check, so neither its content
  // nor a lost one matters.
  bool is_removed() {
    if (!uevents_) return was_gone_;
    for (int taken = 0; taken < uevents_per_wake_up; ++taken) {
      char ignored = 0;
      if (::recv(uevents_.get(), &ignored, 1, 0) < 0 && errno != ENOBUFS) break;
    }
    struct stat status{};
    return ::stat(entry_.c_str(), &status) == 0 ? status.st_ino != inode_ : errno == ENOENT;
  }

 private:
  static constexpr unsigned kernel_uevent_group = 1;
  static constexpr int uevents_per_wake_up = 64;

  std::string entry_;
  ino_t inode_ = 0;        // A new device may get the same entry.
  bool was_gone_ = false;  // before the watch began
  file_descriptor uevents_;
};

}  // namespace cordma::detail
