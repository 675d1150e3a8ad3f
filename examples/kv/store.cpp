#include "examples/kv/store.hpp"

#include <bit>
#include <utility>

namespace kv {

value_pointer store::reserve(cordma::context& context, std::size_t size) {
  constexpr std::size_t key_and_bookkeeping = 512;
  // Rounded up, as allocate() may do.
  quota::share room = room_.take(std::bit_ceil(size) + key_and_bookkeeping);
  if (!room) return nullptr;
  auto memory = context.allocate(size);
  if (!memory) return nullptr;
  return std::make_shared<stored_value>(stored_value{std::move(room), std::move(*memory)});
}

value_pointer store::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : found->second;
}

value_pointer store::replace(const std::string& key, value_pointer value) {
  const std::lock_guard lock(mutex_);
  return std::exchange(values_[key], std::move(value));
}

value_pointer store::erase(const std::string& key) {
  const std::lock_guard lock(mutex_);
  auto entry = values_.extract(key);
  return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace kv
