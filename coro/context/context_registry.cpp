#include <algorithm>
#include <mutex>

#include <cordma/coro/context/context_registry.hpp>
#include <cordma/coro/context/context_state.hpp>

namespace cordma::detail {
namespace {

struct registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<context_state>> contexts;
};

registry& all_contexts() {
  static auto* const instance = new registry;  // Buffers may outlive static objects.
  return *instance;
}

}  // namespace

void enrol(const std::shared_ptr<context_state>& context, std::uint64_t& bit) {
  const std::lock_guard lock(all_contexts().mutex);
  auto& contexts = all_contexts().contexts;
  auto place = std::ranges::find_if(contexts, [](const auto& each) { return each.expired(); });
  if (place == contexts.end()) place = contexts.emplace(place);
  *place = context;
  bit = std::uint64_t{1} << (place - contexts.begin()) % 64;
}

std::vector<std::shared_ptr<context_state>> possible_users_of(const extent& memory) {
  std::vector<std::shared_ptr<context_state>> found;
  const std::lock_guard lock(all_contexts().mutex);
  for (const auto& each : all_contexts().contexts) {
    auto context = each.lock();
    if (context && context->may_use(memory)) found.push_back(std::move(context));
  }
  return found;
}

}  // namespace cordma::detail
