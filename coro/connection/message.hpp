#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <cordma/coro/core/strand.hpp>

namespace cordma {
namespace detail {

struct lease {
  struct returner {
    void operator()(lease* held) const { held->home->dispatch(held->give_back); }
  };

  lease(strand& owner, callback on_return) : home(&owner), give_back(on_return) {}

  strand* home;
  job give_back;
  std::span<const std::byte> bytes;
  std::optional<std::uint32_t> immediate;
};

}  // namespace detail

// A lease on a received message. Leases go back in any order, from any thread, and may outlive the
// connection; traffic flows while fewer than recv_depth are held. Empty is not end-of-stream.
class message {
 public:
  message() = default;
  explicit message(detail::lease& held) : lease_(&held) {}

  std::span<const std::byte> bytes() const {
    return lease_ ? lease_->bytes : std::span<const std::byte>();
  }
  std::size_t size() const { return bytes().size(); }
  // A write with an immediate gives an empty message.
  std::optional<std::uint32_t> immediate() const {
    return lease_ ? lease_->immediate : std::nullopt;
  }

 private:
  std::unique_ptr<detail::lease, detail::lease::returner> lease_;
};

// What recv(slice) put into the slice.
struct received {
  std::size_t size;
  std::optional<std::uint32_t> immediate;
};

}  // namespace cordma
