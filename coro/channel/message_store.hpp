// Memory for the messages that a channel cannot lend in place.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <cordma/coro/connection/message.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

class message_store;

// Pageable memory, so that a message of any size fits a small locked-memory limit.
class stored_message final : lease_owner {
 public:
  ~stored_message();

  std::span<std::byte> bytes() const { return {memory_.get(), content_.size}; }
  // Returns a part to read into, which is valid until the next call. Only that part is pinned,
  // unless the store's allowance lets the whole message stay pinned.
  slice pin(std::size_t offset, std::size_t size);
  // The message goes back to its store when the lease is released.
  static lease to_lease(std::unique_ptr<stored_message> filled);

 private:
  friend message_store;

  stored_message(std::unique_ptr<std::byte[]> memory, std::size_t capacity);
  void take_back(receive_slot&) override;

  std::unique_ptr<std::byte[]> memory_;
  std::size_t capacity_;
  std::unique_ptr<extent> pinned_;
  std::shared_ptr<std::atomic<std::size_t>> allowance_;  // set while all of it stays pinned
  std::shared_ptr<message_store> store_;                 // unless it is a spare
  receive_slot content_;
};

inline message message_of(lease held) { return maker::make<message>(*held.release()); }

// Allocates stored messages. It keeps a few spares, so that a stream of messages takes no page
// faults. Any thread may use it.
class message_store : public std::enable_shared_from_this<message_store>, immovable {
 public:
  static constexpr std::size_t most_spares = 8;
  static constexpr std::size_t most_spare_bytes = std::size_t{8} << 20;
  static constexpr std::size_t most_pinned_bytes = std::size_t{2} << 20;

  // One for all channels that were opened on this thread.
  static std::shared_ptr<message_store> of_this_thread();

  // Errors, of both: resource_limit.
  result<std::unique_ptr<stored_message>> take(std::size_t size);
  result<lease> copy_of(std::span<const std::byte> bytes);

 private:
  friend stored_message;

  std::unique_ptr<stored_message> take_spare(std::size_t capacity);
  void keep(std::unique_ptr<stored_message> spare);

  process_mark process_;
  // The bytes that may still stay pinned. It is a separate object, since spares return their share
  // while the store is being destroyed.
  std::shared_ptr<std::atomic<std::size_t>> allowance_ =
      std::make_shared<std::atomic<std::size_t>>(most_pinned_bytes);
  std::mutex mutex_;
  std::vector<std::unique_ptr<stored_message>> spares_;  // the oldest first
  std::size_t spare_bytes_ = 0;
};

}  // namespace cordma::detail
