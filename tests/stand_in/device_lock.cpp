#include "tests/stand_in/device_lock.hpp"

#include <atomic>
#include <thread>

#include "tests/stand_in/lag.hpp"

namespace stand_in {
namespace {

constinit std::atomic_flag taken;

}  // namespace

void device_lock::lock() {
  while (taken.test_and_set(std::memory_order_acquire)) {
    while (taken.test(std::memory_order_relaxed)) {
      if (lag::is_on) std::this_thread::yield();  // The device's thread may need this core.
    }
  }
}

void device_lock::unlock() { taken.clear(std::memory_order_release); }

}  // namespace stand_in
