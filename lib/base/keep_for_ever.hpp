#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace cordma::detail {

// Keeps an object alive until the process ends. It stays reachable, so a leak checker does not
// report it.
inline void keep_for_ever(std::shared_ptr<const void> object) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::shared_ptr<const void>>;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(object));
}

}  // namespace cordma::detail
