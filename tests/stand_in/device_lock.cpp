#include "tests/stand_in/device_lock.hpp"

#include <atomic>

namespace stand_in {
namespace {

constinit std::atomic_flag taken;

}  // namespace

void device_lock::lock() {
  while (taken.test_and_set(std::memory_order_acquire)) {
    while (taken.test(std::memory_order_relaxed)) {
    }
  }
}

void device_lock::unlock() { taken.clear(std::memory_order_release); }

}  // namespace stand_in
