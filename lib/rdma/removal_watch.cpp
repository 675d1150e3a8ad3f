#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include <cordma/lib/rdma/removal_watch.hpp>

namespace cordma::detail {
namespace {

constexpr unsigned kernel_uevent_group = 1;
constexpr int uevents_per_wake_up = 64;

}  // namespace

removal_watch::removal_watch(const ibv_device& adapter) : entry_(adapter.dev_path) {
  struct stat status{};
  if (::stat(entry_.c_str(), &status) != 0) {
    const std::size_t slash = entry_.rfind('/');
    was_gone_ = errno == ENOENT && slash != std::string::npos &&
                ::stat(entry_.substr(0, slash).c_str(), &status) == 0;
    return;
  }
  inode_ = status.st_ino;
  file_descriptor made(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = kernel_uevent_group};
  if (made && ::bind(made.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) == 0) {
    uevents_ = std::move(made);
  }
}

// A uevent is only the hint to look, so it does not matter what it says, or if some were lost.
bool removal_watch::is_removed() {
  if (!uevents_) return was_gone_;
  for (int taken = 0; taken < uevents_per_wake_up; ++taken) {
    char ignored = 0;
    if (::recv(uevents_.get(), &ignored, 1, 0) < 0 && errno != ENOBUFS) break;
  }
  struct stat status{};
  return ::stat(entry_.c_str(), &status) == 0 ? status.st_ino != inode_ : errno == ENOENT;
}

}  // namespace cordma::detail
