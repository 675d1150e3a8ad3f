#include <deque>
#include <mutex>
#include <vector>

#include <cordma/lib/base/liveness.hpp>

namespace cordma::detail {
namespace {

struct counter_store {
  std::mutex mutex;
  std::deque<std::atomic<std::uint64_t>> all;
  std::vector<std::atomic<std::uint64_t>*> unused;
};

counter_store& store() {
  static auto* const instance = new counter_store;  // Witnesses may outlive static objects.
  return *instance;
}

}  // namespace

liveness::liveness() {
  const std::lock_guard lock(store().mutex);
  if (store().unused.empty()) store().unused.push_back(&store().all.emplace_back(0));
  counter_ = store().unused.back();
  store().unused.pop_back();
  ref_.counter_ = counter_;
  ref_.expected_ = counter_->load();
}

liveness::~liveness() {
  ++*counter_;
  const std::lock_guard lock(store().mutex);
  store().unused.push_back(counter_);
}

}  // namespace cordma::detail
