#pragma once

namespace stand_in {

// Guards all of the stand-in's state. Each entry point holds one, and all that it calls assumes so.
// It spins, as providers' locks do, and so adds no system call to those that a test counts.
class device_lock {
 public:
  device_lock() { lock(); }
  device_lock(const device_lock&) = delete;
  device_lock& operator=(const device_lock&) = delete;
  ~device_lock() { unlock(); }

  // For letting go of it while blocked.
  void lock();
  void unlock();
};

}  // namespace stand_in
