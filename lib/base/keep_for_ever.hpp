#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <cordma/lib/base/process_mutex.hpp>

namespace cordma::detail {

// Keeps an object alive until the process ends. It stays reachable, so a leak checker does not
// report it.
inline void keep_for_ever(std::shared_ptr<const void> object) {
  static constinit process_wide<std::vector<std::shared_ptr<const void>>> kept;
  kept.lock()->push_back(std::move(object));
}

}  // namespace cordma::detail
