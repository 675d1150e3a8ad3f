#include <algorithm>
#include <bit>
#include <new>

#include <cordma/coro/channel/message_store.hpp>
#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

constexpr std::size_t largest_spare = message_store::most_spare_bytes / 2;

// The transport registers this memory at its first use.
std::unique_ptr<extent> extent_over(std::span<std::byte> bytes) {
  return std::make_unique<extent>(std::make_shared<block>(bytes), bytes);
}

bool try_to_spend(std::atomic<std::size_t>& allowance, std::size_t amount) {
  std::size_t left = allowance.load();
  while (left >= amount && !allowance.compare_exchange_weak(left, left - amount)) {
  }
  return left >= amount;
}

}  // namespace

stored_message::stored_message(std::unique_ptr<std::byte[]> memory, std::size_t capacity)
    : memory_(std::move(memory)), capacity_(capacity) {
  content_.data = memory_.get();
  content_.owner = this;
}

stored_message::~stored_message() {
  if (allowance_) *allowance_ += capacity_;
}

slice stored_message::pin(std::size_t offset, std::size_t size) {
  if (!allowance_ && try_to_spend(*store_->allowance_, capacity_)) {
    allowance_ = store_->allowance_;
    pinned_ = extent_over({memory_.get(), capacity_});
  }
  if (allowance_) return slice_access::whole(*pinned_).subslice(offset, size);
  pinned_ = extent_over(bytes().subspan(offset, size));
  return slice_access::whole(*pinned_);
}

lease stored_message::to_lease(std::unique_ptr<stored_message> filled) {
  if (!filled->allowance_) filled->pinned_.reset();
  return lease(&filled.release()->content_);
}

void stored_message::take_back(receive_slot&) {
  std::unique_ptr<stored_message> self(this);
  if (store_->process_.is_inherited()) return keep_for_ever(std::move(self));  // The parent's pins.
  std::exchange(store_, nullptr)->keep(std::move(self));
}

std::shared_ptr<message_store> message_store::of_this_thread() {
  // Static destructors run after the main thread's variables are destroyed.
  static constinit thread_local bool is_destroyed = false;
  if (is_destroyed) return std::make_shared<message_store>();
  thread_local struct cache {
    ~cache() { is_destroyed = true; }
    std::weak_ptr<message_store> store;
  } own;
  std::weak_ptr<message_store>& current = own.store;
  std::shared_ptr<message_store> store = current.lock();
  if (!store || store->process_.is_inherited()) current = store = std::make_shared<message_store>();
  return store;
}

result<std::unique_ptr<stored_message>> message_store::take(std::size_t size) {
  const std::size_t capacity = size <= largest_spare ? std::bit_ceil(size) : size;
  std::unique_ptr<stored_message> taken = take_spare(capacity);
  if (!taken) {
    const bool is_possible = capacity <= PTRDIFF_MAX;
    std::unique_ptr<std::byte[]> memory(is_possible ? new (std::nothrow) std::byte[capacity]
                                                    : nullptr);
    if (!memory) {
      return error(errc::resource_limit, text("there is no memory for a message of ", size,
                                              " bytes; lower the channel's max_message_size"));
    }
    taken.reset(new stored_message(std::move(memory), capacity));
  }
  taken->store_ = shared_from_this();
  taken->content_.size = size;
  return taken;
}

result<lease> message_store::copy_of(std::span<const std::byte> bytes) {
  auto copy = take(bytes.size());
  if (!copy) return copy.error();
  copy_bytes(bytes, (*copy)->bytes().data());
  return stored_message::to_lease(std::move(*copy));
}

std::unique_ptr<stored_message> message_store::take_spare(std::size_t capacity) {
  const std::lock_guard lock(mutex_);
  // The newest, which is most likely in the cache.
  const auto found = std::find_if(spares_.rbegin(), spares_.rend(),
                                  [&](const auto& each) { return each->capacity_ == capacity; });
  if (found == spares_.rend()) return nullptr;
  std::unique_ptr<stored_message> spare = std::move(*found);
  spares_.erase(std::next(found).base());
  spare_bytes_ -= capacity;
  return spare;
}

void message_store::keep(std::unique_ptr<stored_message> spare) {
  if (spare->capacity_ > largest_spare) return;
  const std::lock_guard lock(mutex_);
  spare_bytes_ += spare->capacity_;
  spares_.push_back(std::move(spare));
  while (spares_.size() > most_spares || spare_bytes_ > most_spare_bytes) {
    spare_bytes_ -= spares_.front()->capacity_;
    spares_.erase(spares_.begin());
  }
}

}  // namespace cordma::detail
