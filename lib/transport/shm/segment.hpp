// The layout of the shared memory that each end of a connection creates, and that both map. The
// peer can overwrite any of it, so each value is read once and checked.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/one_sided.hpp>

namespace cordma::detail::shm {

using word = std::atomic<std::uint64_t>;
static_assert(word::is_always_lock_free);
inline constexpr auto relaxed = std::memory_order_relaxed;

// Processors fetch cache lines in pairs, so this distance prevents false sharing.
inline constexpr std::size_t line_pair = 128;

// The events for which an end that has stopped polling wants its doorbell rung.
inline constexpr std::uint64_t wants_messages = 1;
inline constexpr std::uint64_t wants_room = 2;
// one-sided requests, their answers, and a disconnect
inline constexpr std::uint64_t wants_control = 4;

// An exposure that the peer can use on its own. The key is written last, and 0 means none.
struct grant_entry {
  static constexpr std::uint64_t not_in_arena = ~std::uint64_t{0};
  // In `key`: the owner has its memory back, and an access need not be carried out.
  static constexpr std::uint64_t detached = std::uint64_t{1} << 63;

  word key, rights;
  word direct_rights;    // Those that the peer may use without asking the owner.
  word address, length;  // as in its remote_region
  word virtual_address;
  word block_offset, block_size, offset_in_block;  // its place in the owner's arena
};

// A struct iovec that two processes share.
struct shared_iovec {
  word address, length;
};

// A one-sided operation that the peer asks the owner to carry out, one at a time.
struct one_sided_request {
  alignas(line_pair) word asked;  // incremented after the rest is written
  word kind, key, address, length, operand, desired;
  alignas(line_pair) word answered;  // The owner refuses by ending the connection instead.
  word old_value;
  alignas(line_pair) std::array<std::byte, 32768> data;
};

// One end's segment. The ring of the messages that this end receives follows it.
struct segment {
  alignas(line_pair) word wanted;
  word ended;                          // a `disconnect_reason`
  alignas(line_pair) word consumed;    // bytes of the ring
  alignas(line_pair) word taken;       // the same but exact, so read only by a flush or at the end
  alignas(line_pair) word key_in_use;  // by the peer, in a write or an atomic under way
  shared_iovec kernel_write;           // the target of that write, if it is a system call
  // Whichever end first stores an exposure's key here has recalled or claimed it.
  word settled_key;
  one_sided_request request;
  // Indexed by `index_of_key`. Any further exposure is reached through `request`.
  alignas(line_pair) std::array<grant_entry, 1024> grants;

  static segment& in(const mapping& pages) {
    return *reinterpret_cast<segment*>(pages.bytes().data());
  }
  static std::span<std::byte> ring_in(const mapping& pages) {
    return pages.bytes().subspan(sizeof(segment));
  }
};

}  // namespace cordma::detail::shm
