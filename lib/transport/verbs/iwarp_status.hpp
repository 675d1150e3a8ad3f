#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/rdma/registered_pages.hpp>
#include <cordma/lib/transport/one_sided.hpp>

namespace cordma::detail {

// A page of one iWARP connection, which its peer may read and write. It holds nothing that a peer
// could spoil for anyone but itself.
class iwarp_status {
 public:
  static constexpr std::size_t word_size = 8;
  // The words, by their offset.
  static constexpr std::size_t receives_at = 0;  // which each of the peer's confirmations reads
  static constexpr std::size_t farewell_at = 8;  // which the peer sets before a clean close
  static constexpr std::size_t answers_at = 16;  // and after: where our confirmations land

  static result<iwarp_status> make(const device& adapter) {
    auto pages = registered_pages::reserve(adapter, page_size());
    if (!pages) return pages.error();
    const unsigned access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    if (auto pinned = pages->pin(adapter.domain(), access); !pinned) return pinned.error();
    iwarp_status made(std::move(*pages));
    made.add_receives(0);
    return made;
  }

  remote_place place() const {
    return {reinterpret_cast<std::uintptr_t>(pages_.at(0)), pages_.region->rkey};
  }
  ibv_sge entry(std::size_t offset) const { return pages_.entry(offset, word_size); }

  // The word holds the total and its complement, so that a torn read shows, and it is never zero.
  void add_receives(std::uint32_t posted) {
    receives_ += posted;
    const std::uint64_t both = std::uint64_t{~receives_} << 32 | receives_;
    word(receives_at).store(boost::endian::native_to_little(both), std::memory_order_release);
  }
  std::uint32_t receives() const { return receives_; }
  // The peer's total, from the answer at that offset.
  std::optional<std::uint32_t> receives_in(std::size_t offset) const {
    const std::uint64_t both = boost::endian::little_to_native(word(offset).load());
    const auto total = static_cast<std::uint32_t>(both);
    return static_cast<std::uint32_t>(~both >> 32) == total ? std::optional(total) : std::nullopt;
  }
  bool has_farewell() const { return word(farewell_at).load() != 0; }

 private:
  explicit iwarp_status(registered_pages pages) : pages_(std::move(pages)) {}
  std::atomic_ref<std::uint64_t> word(std::size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(pages_.at(offset)));
  }

  registered_pages pages_;
  std::uint32_t receives_ = 0;
};

}  // namespace cordma::detail
