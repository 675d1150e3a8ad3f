// The transport seam, for one connection. It is shaped like a queue pair, and knows nothing of
// coroutines or time.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cordma/coro/transport/options.hpp>
#include <cordma/lib/base/callback.hpp>
#include <cordma/lib/base/pinned.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/remote_region.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

enum class work_kind : std::uint8_t { send, write, read, fetch_add, compare_swap, expose, probe };

// A peer's right to one slice.
struct grant {
  remote_region region;
  std::uint64_t id = 0;
};

inline constexpr std::chrono::microseconds revocation_retry{50};

// One request, whose arguments have been checked against the link's traits.
struct work {
  work_kind kind;
  std::optional<std::uint32_t> immediate;
  std::span<const slice> slices;     // the local memory; more than one only for a send
  std::span<const std::byte> bytes;  // copied at once, where there are no slices
  remote_region remote;
  std::uint64_t operand = 0;  // what to add, or to expect
  std::uint64_t desired = 0;
  std::uint64_t* old_value = nullptr;  // set when an atomic finishes
  rights access{};
  grant* granted = nullptr;  // set when an exposure is added
};

enum class admission : std::uint8_t {
  no_room,   // nothing happened; there will be news when it is worth trying again
  refused,   // this request alone failed
  copied,    // the link is done with the caller's memory
  borrowed,  // the link uses the caller's memory until the request is finished
};

struct arrival {
  const std::byte* data = nullptr;  // null if it went into the caller's memory
  std::size_t size = 0;
  std::optional<std::uint32_t> immediate;
  std::uint32_t slot = 0;
};

// Fixed once the link is established.
struct link_traits {
  std::string_view transport;
  connection_info info{};
  std::size_t max_copied_write = 0;  // in one request, like the next
  std::size_t max_transfer = 0;
  std::string peer_address;
  std::vector<std::byte> peer_private_data;
};

// Requests are numbered from 1 as they are added, and finish in that order. Finished means that the
// peer's side has it; a transport that gets there at once says so before `add` returns.
struct link_counters {
  std::uint64_t added = 0;
  std::uint64_t finished = 0;
  std::uint64_t awaited = 0;  // set from above: the latest request that an operation waits for
  std::uint64_t posts = 0;
  std::uint64_t completions = 0;
  bool lost = false;  // `shut_down` found that finished requests went to a dead peer
};

class link : pinned {
 public:
  virtual ~link() = default;

  // Queues a request. Nothing need leave before `post`.
  virtual admission add(const work& request, error& refusal) = 0;
  // Sends off all that was queued, and gives released slots back to the peer.
  virtual void post() = 0;

  // The oldest message, or null. `lend` or `skip` takes it.
  virtual const arrival* peek() = 0;
  // Its bytes stay until `release`, even past `shut_down`. At most recv_depth are lent at a time.
  virtual arrival lend() = 0;
  virtual void skip() = 0;
  virtual void release(std::uint32_t slot) = 0;
  // With recv_depth 0: where the next message without a place goes. One too large is a fault.
  virtual admission add_receive(slice into, error& refusal) = 0;
  // The link is closing: keep the peer's sends moving, even with no slot free for them.
  virtual void absorb_arrivals() = 0;

  // True once the peer can no longer touch the memory; false while a copy of the peer's is under
  // way, so ask again after `revocation_retry`. After an error the link must be shut down. It may
  // also be asked after `shut_down`, how that went for this grant.
  virtual result<bool> try_revoke(const grant& granted) = 0;

  // Ends it at once. It takes in what has finished or arrived, revokes all grants, and is done with
  // the caller's memory and with its transport. Arrivals can still be taken afterwards.
  virtual void shut_down() = 0;

  virtual native_handles native() const { return {}; }

  bool is_established() const { return established_; }
  // Why it cannot go on. With `closed`, requests that the peer got may still be seen to finish.
  const error& fault() const { return fault_; }
  const link_traits& traits() const { return traits_; }

  link_counters counters;
  // Called when any of the above has changed. It only takes note, and never calls back in.
  callback on_news;

 protected:
  link() = default;

  void announce() const {
    if (on_news) on_news();
  }

  link_traits traits_;
  error fault_;
  bool established_ = false;
};

}  // namespace cordma::detail
