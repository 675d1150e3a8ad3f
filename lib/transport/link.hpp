// The transport seam, for one connection. It is shaped like a queue pair, and knows nothing of
// coroutines or time.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <cordma/lib/base/callback.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/remote_region.hpp>
#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/options.hpp>
#include <cordma/lib/transport/receive_slot.hpp>

namespace cordma::detail {

// A peer's right to one slice.
struct grant {
  remote_region region;
  std::uint64_t id = 0;
};

inline constexpr std::chrono::microseconds revocation_retry{50};

// For a revocation that cannot suspend.
void block_until(auto is_revoked) {
  while (!is_revoked()) std::this_thread::sleep_for(revocation_retry);
}

struct remote_place {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

enum class atomic_kind : std::uint8_t { fetch_add, compare_swap };

struct atomic_update {
  atomic_kind kind;
  remote_place target;
  std::uint64_t operand;  // what to add, or to expect
  std::uint64_t desired;
  std::uint64_t* old_value;  // set when it finishes
};

enum class submit_result : std::uint8_t {
  no_room,   // nothing happened; there will be news when it is worth trying again
  refused,   // this request alone failed, and `take_refusal` says why
  copied,    // the link is done with the caller's memory
  borrowed,  // the link uses the caller's memory until the request is finished
};

// Fixed once the link is established.
struct link_traits {
  std::string_view transport;
  bool is_initiator = false;  // This side connected, and on iWARP must send first.
  connection_info info{};
  std::size_t max_copied_write = 0;  // in one request, like the next
  std::size_t max_transfer = 0;
  // After a fault of `closed`, requests that the peer got may still be seen to finish.
  bool confirms_after_hang_up = true;
  std::string peer_address;
  std::vector<std::byte> peer_private_data;
};

// Requests are numbered from 1 as they are added, and finish in that order. Finished means that the
// peer's side has it; a transport that gets there at once says so before it returns.
struct link_counters {
  std::uint64_t added = 0;
  std::uint64_t finished = 0;
  std::uint64_t awaited = 0;  // set from above: the latest request that an operation waits for
  std::uint64_t posts = 0;
  std::uint64_t completions = 0;
  bool lost = false;  // `shut_down` found that finished requests went to a dead peer
};

class link : immovable {
 public:
  virtual ~link() = default;

  // Each queues one request, whose arguments have been checked against the traits. Bytes are copied
  // at once. Nothing need leave before `post`.
  virtual submit_result add_send(std::span<const std::byte> bytes, immediate_value immediate) = 0;
  // A send of both, one after the other.
  virtual submit_result add_joined(std::span<const std::byte> head,
                                   std::span<const std::byte> tail) = 0;
  virtual submit_result add_gather(std::span<const slice> parts, immediate_value immediate) = 0;
  virtual submit_result add_copied_write(std::span<const std::byte> from, remote_place to,
                                         immediate_value immediate) = 0;
  virtual submit_result add_write(const slice& from, remote_place to,
                                  immediate_value immediate) = 0;
  virtual submit_result add_read(const slice& into, remote_place from) = 0;
  virtual submit_result add_atomic(const atomic_update& update) = 0;
  virtual submit_result add_exposure(const slice& memory, rights access, exposure_options options,
                                     grant& granted) = 0;
  error take_refusal() { return std::move(refusal_); }

  // Sees to it that the link fails if the peer is dead, unseen by the peer's program. True if it
  // added a request for that, which it may only while all are finished.
  virtual bool probe() = 0;
  virtual std::chrono::milliseconds probe_interval(std::chrono::milliseconds keepalive) const {
    return keepalive;
  }
  // While it connects: whether a listener is known to have the request.
  virtual bool has_found_listener() const { return false; }

  // Sends off all that was queued, and gives released slots back to the peer.
  virtual void post() = 0;

  // The oldest message, or null. `skip` drops it. A peer can change what a second look finds.
  virtual const receive_slot* peek() = 0;
  virtual void skip() = 0;
  // Takes the oldest message into one of the slots, or gives null. It stays until `release`, even
  // past `shut_down`. While all slots are lent, there is none to take.
  receive_slot* lend() { return ready_ != nullptr ? std::exchange(ready_, ready_->next) : fetch(); }
  void release(receive_slot& lent) { lent.next = std::exchange(released_, &lent); }
  std::span<receive_slot> slots() { return slots_; }
  // Where an answer can come that soon, sends off what was queued and looks for a message for about
  // a microsecond. True if one may have come.
  virtual bool look_out_briefly() { return false; }
  // With recv_depth 0: where the next message without a place goes. One too large is a fault.
  virtual submit_result add_receive(const slice& into) = 0;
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
  // Why it cannot go on.
  const error& fault() const { return fault_; }
  const link_traits& traits() const { return traits_; }

  link_counters counters;
  // Called when any of the above has changed. It only takes note, and never calls back in.
  callback on_ready;

 protected:
  explicit link(std::uint32_t recv_depth) : slots_(recv_depth) {
    for (std::uint32_t each = 0; each < recv_depth; ++each) slots_[each].slot = each;
  }

  // `lend`, for a link that takes a message in only when it is asked for.
  virtual receive_slot* fetch() { return nullptr; }

  void notify() const {
    if (on_ready) on_ready();
  }

  submit_result refuse(error cause) {
    refusal_ = std::move(cause);
    return submit_result::refused;
  }

  receive_slot* ready_ = nullptr;     // the oldest first
  receive_slot* released_ = nullptr;  // the latest first
  link_traits traits_;
  error fault_;
  bool established_ = false;

 private:
  std::vector<receive_slot> slots_;
  error refusal_;
};

}  // namespace cordma::detail
