#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <cordma/coro/core/op.hpp>
#include <cordma/coro/core/strand.hpp>
#include <cordma/coro/transport/arrival.hpp>

namespace cordma {
namespace detail {

struct borrowing_short_cut;

struct lease {
  struct returner {
    void operator()(lease* held) const { held->home->dispatch(held->give_back); }
  };

  lease(strand& owner, callback on_return) : home(&owner), give_back(on_return) {}

  strand* home;
  job give_back;
  arrival content;
};

}  // namespace detail

// A lease on a received message. Leases go back in any order, from any thread, and may outlive the
// connection; traffic flows while fewer than recv_depth are held. Empty is not end-of-stream.
class message {
 public:
  message() = default;
  explicit message(detail::lease& held) : lease_(&held) {}

  std::span<const std::byte> bytes() const {
    return lease_ ? std::span(lease_->content.data, lease_->content.size) : std::span<const std::byte>();
  }
  std::size_t size() const { return bytes().size(); }
  // A write with an immediate gives an empty message.
  std::optional<std::uint32_t> immediate() const {
    return lease_ ? lease_->content.immediate.to_optional() : std::nullopt;
  }

 private:
  std::unique_ptr<detail::lease, detail::lease::returner> lease_;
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
