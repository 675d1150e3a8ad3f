// The memory that each end of a connection creates, and that both map. All of it is the peer's to
// scribble on, so each value is read once and checked.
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

// Processors fetch cache lines in pairs, so this far apart is what keeps two writers apart.
inline constexpr std::size_t line_pair = 128;

// What an end that has stopped polling wants to be told of.
inline constexpr std::uint64_t wants_messages = 1;
inline constexpr std::uint64_t wants_room = 2;
inline constexpr std::uint64_t wants_control = 4;  // errands, their answers, and the end

// An exposure that the peer can use on its own. The key is written last, and 0 means none.
struct grant_entry {
  static constexpr std::uint64_t not_in_arena = ~std::uint64_t{0};

  word key, rights, address, length;
  // Its place in the owner's arena. If it is not in that, and `address` is 0, the last is its
  // real address.
  word block_offset, block_size, offset_in_block;
};

// A one-sided operation that the peer asks the owner to carry out, one at a time.
struct one_sided_request {
  alignas(line_pair) word asked;  // counts up, once the rest is written
  word kind, key, address, length, operand, desired;
  alignas(line_pair) word answered;  // The owner refuses by ending the connection instead.
  word old_value;
  alignas(line_pair) std::array<std::byte, 32768> data;
};

// The ring of messages for the owner follows it.
struct segment {
  alignas(line_pair) word wanted;
  word ended;                        // an `disconnect_reason`
  alignas(line_pair) word consumed;  // bytes of the ring
  alignas(line_pair) word taken;     // the same but exact, and so read only after the owner's death
  alignas(line_pair) word key_in_use;  // by the peer, in a copy under way
  one_sided_request request;
  // By `index_of_key`. An exposure beyond them needs an errand.
  alignas(line_pair) std::array<grant_entry, 1024> grants;

  static segment& in(const mapping& pages) {
    return *reinterpret_cast<segment*>(pages.bytes().data());
  }
  static std::span<std::byte> ring_in(const mapping& pages) {
    return pages.bytes().subspan(sizeof(segment));
  }
};

}  // namespace cordma::detail::shm
