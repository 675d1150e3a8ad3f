#include <mutex>

#include <cordma/coro/channel/short_message_pool.hpp>

namespace cordma::detail {

short_message_pool::short_message_pool(const strand& home) {
  released_ = &free_;
  direct_on_.store(&home, std::memory_order_relaxed);
  for (cell& each : cells_) {
    each.slot.data = each.bytes.data();
    each.slot.owner = this;
    each.slot.next = std::exchange(free_, &each.slot);
  }
}

bool short_message_pool::collect_returned() {
  const std::lock_guard held(mutex_);
  free_ = std::exchange(returned_, nullptr);
  return free_ != nullptr;
}

void short_message_pool::take_back(receive_slot& lent) {
  std::unique_lock held(mutex_);
  lent.next = std::exchange(returned_, &lent);
  ++returned_count_;
  if (!is_unused()) return;
  held.unlock();
  delete this;
}

void short_message_pool::drop() {
  direct_on_.store(static_cast<lease_owner*>(this), std::memory_order_relaxed);
  std::unique_lock held(mutex_);
  is_dropped_ = true;
  if (!is_unused()) return;
  held.unlock();
  delete this;
}

}  // namespace cordma::detail
