#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <cordma/coro/connection/message.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/channel/bundle.hpp>

namespace cordma::detail {

// Lends copies of the messages that came in bundles, so that one which is held keeps no frame. It
// is used on its strand, and lives until its owner has dropped it and all its leases are back.
class short_message_pool final : lease_owner {
 public:
  struct dropper {
    void operator()(short_message_pool* pool) const { pool->drop(); }
  };
  using handle = std::unique_ptr<short_message_pool, dropper>;

  explicit short_message_pool(const strand& home);

  bool has_free() const { return free_ != nullptr; }
  // If none is free: takes in those that were given back off the strand, and says if there are any.
  bool collect_returned();
  // One must be free.
  [[gnu::always_inline]] receive_slot* lend_copy(std::span<const std::byte> bytes) {
    receive_slot* const lent = std::exchange(free_, free_->next);
    ++lent_;
    lent->size = bytes.size();
    copy_short(bytes, const_cast<std::byte*>(lent->data));
    return lent;
  }

 private:
  struct cell {
    receive_slot slot;
    std::array<std::byte, largest_bundled> bytes;
  };

  ~short_message_pool() = default;

  void take_back(receive_slot& lent) override;
  void drop();
  bool is_unused() const { return is_dropped_ && finished_with_ + returned_count_ == lent_; }

  receive_slot* free_ = nullptr;
  std::uint64_t lent_ = 0;
  std::array<cell, 32> cells_;

  process_mutex mutex_;               // guards the rest
  receive_slot* returned_ = nullptr;  // off the strand
  std::uint64_t returned_count_ = 0;
  bool is_dropped_ = false;
};

}  // namespace cordma::detail
