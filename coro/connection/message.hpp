#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <cordma/coro/core/strand.hpp>
#include <cordma/lib/base/maker.hpp>
#include <cordma/lib/transport/receive_slot.hpp>

namespace cordma {
namespace detail {

// Where a lent message goes back to.
class lease_owner : immovable {
 public:
  // From any thread.
  [[gnu::always_inline]] void release(receive_slot& lent) {
    if (direct_on_.load(std::memory_order_relaxed) != strand::current()) [[unlikely]] {
      return take_back(lent);
    }
    ++finished_with_;
    lent.next = std::exchange(*released_, &lent);
  }

 protected:
  ~lease_owner() = default;
  // The same, where that takes more than adding it to a list.
  virtual void take_back(receive_slot& lent) = 0;

  // The strand that may add a slot to `released_`. If none may, it is `this`, which is no strand.
  std::atomic<const void*> direct_on_ = this;
  receive_slot** released_ = nullptr;
  std::uint64_t finished_with_ = 0;  // messages that were given back or copied out
};

struct lease_return {
  void operator()(receive_slot* lent) const { lent->owner->release(*lent); }
};
using lease = std::unique_ptr<receive_slot, lease_return>;

}  // namespace detail

// A lease on a received message. Leases go back in any order, from any thread, and may outlive the
// connection; traffic flows while fewer than recv_depth are held. Empty is not end-of-stream.
class message {
 public:
  message() = default;

  std::span<const std::byte> bytes() const {
    return lent_ ? std::span(lent_->data, lent_->size) : std::span<const std::byte>();
  }
  std::size_t size() const { return bytes().size(); }
  // A write with an immediate gives an empty message.
  std::optional<std::uint32_t> immediate() const {
    return lent_ ? lent_->immediate.to_optional() : std::nullopt;
  }
  // The key of our exposure that the peer has ended with this message.
  std::optional<std::uint64_t> invalidated() const {
    const std::uint32_t key = lent_ ? lent_->immediate.invalidated_key() : 0;
    return key != 0 ? std::optional<std::uint64_t>(key) : std::nullopt;
  }

 private:
  friend detail::maker;
  explicit message(detail::receive_slot& lent) : lent_(&lent) {}

  detail::lease lent_;
};

// What recv(slice) put into the slice.
struct received {
  std::size_t size;
  std::optional<std::uint32_t> immediate;
};

}  // namespace cordma
