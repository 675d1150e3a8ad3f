#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include <cordma/cordma.hpp>

#include "examples/kv/quota.hpp"

namespace kv {

// It never changes once it is stored, and a get holds on to it until the client can read no more.
// That is why no get sees a torn or freed value.
struct stored_value {
  quota::share room;
  cordma::buffer memory;
};
using value_pointer = std::shared_ptr<const stored_value>;

// All threads share it. Its lock covers only the look-up, never a value's bytes.
class store {
 public:
  // The capacity also covers values that are on their way in, or replaced but still being read.
  explicit store(std::size_t capacity) : room_(capacity) {}

  // Memory for a new value; null if the store is full, or no more can be registered.
  value_pointer reserve(cordma::context& context, std::size_t size);

  // These give the value that the key had, or null.
  value_pointer find(const std::string& key);
  value_pointer replace(const std::string& key, value_pointer value);
  value_pointer erase(const std::string& key);

 private:
  quota room_;
  std::mutex mutex_;
  std::unordered_map<std::string, value_pointer> values_;
};

}  // namespace kv
