#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <cordma/coro/connection/lease_pool.hpp>
#include <cordma/coro/core/op.hpp>
#include <cordma/lib/base/maker.hpp>

namespace cordma {
namespace detail {

struct borrowing_short_cut;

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

 private:
  friend detail::maker;
  explicit message(detail::receive_slot& lent) : lent_(&lent) {}

  detail::lease lent_;
};

template <>
struct detail::short_cut_for<message> {
  using type = borrowing_short_cut;
};

// What recv(slice) put into the slice.
struct received {
  std::size_t size;
  std::optional<std::uint32_t> immediate;
};

}  // namespace cordma
