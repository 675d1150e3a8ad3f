#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <string>

#include <cordma/lib/base/file_descriptor.hpp>

namespace cordma::detail {

// Soft-RoCE raises no event when it is removed, but waits for its users to close it. By then its
// entry in sysfs is gone, and the kernel has sent a uevent.
class removal_watch {
 public:
  removal_watch() = default;
  explicit removal_watch(const ibv_device& adapter);

  // Readable after any uevent. Negative where there is no sysfs, or a sandbox refuses the socket.
  int descriptor() const { return uevents_.get(); }
  // Takes the uevents in.
  bool is_removed();

 private:
  std::string entry_;
  ino_t inode_ = 0;        // A new device may get the same entry.
  bool was_gone_ = false;  // before this began
  file_descriptor uevents_;
};

}  // namespace cordma::detail
