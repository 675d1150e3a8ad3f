// The memory that each end of a connection creates, and that both map. All of it is the peer's to
// scribble on, so each value is read once and checked.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/memory/mapping.hpp>

namespace cordma::detail::shm {

using word = std::atomic<std::uint64_t>;
static_assert(word::is_always_lock_free);

// Processors fetch cache lines in pairs, so this far apart is what keeps two writers apart.
inline constexpr std::size_t apart = 128;

// What an end that has stopped polling wants to be told of.
inline constexpr std::uint64_t wants_messages = 1;
inline constexpr std::uint64_t wants_room = 2;
inline constexpr std::uint64_t wants_attention = 4;  // errands, their answers, and the end

enum class ending : std::uint64_t { not_yet, closed, access_denied, too_large, protocol_error };

// An exposure that the peer can use on its own. The key is written last, and 0 means none.
struct grant_entry {
  static constexpr std::uint64_t not_in_arena = ~std::uint64_t{0};

  word key, rights, address, length;
  // Its place in the owner's arena. If it is not in that, and `address` is 0, the last is its
  // real address.
  word block_offset, block_size, offset_in_block;
};

enum class errand_kind : std::uint64_t { write, read, fetch_add, compare_swap };

// A one-sided operation that the peer asks the owner to carry out, one at a time.
struct errand {
  alignas(apart) word asked;  // counts up, once the rest is written
  word kind, key, address, length, operand, desired;
  alignas(apart) word answered;  // The owner refuses by ending the connection instead.
  word old_value;
  alignas(apart) std::array<std::byte, 32768> data;
};

// The ring of messages for the owner follows it.
struct segment {
  alignas(apart) word wanted;
  word ended;
  alignas(apart) word consumed;    // bytes of the ring
  alignas(apart) word taken;       // the same but exact, and so read only after the owner's death
  alignas(apart) word key_in_use;  // by the peer, in a copy under way
  errand request;
  alignas(apart) std::array<grant_entry, 1024> grants;

  static segment& in(const mapping& pages) {
    return *reinterpret_cast<segment*>(pages.bytes().data());
  }
  static std::span<std::byte> ring_in(const mapping& pages) {
    return pages.bytes().subspan(sizeof(segment));
  }
};

// A key has 32 bits, as on verbs, so that a protocol made for those can carry it. Its low half is
// its place in `grants`, and one beyond them needs an errand. Its high half is never 0.
inline constexpr std::size_t most_grants = 1 << 16;
constexpr std::size_t index_of_key(std::uint64_t key) { return key % most_grants; }

// Whether `length` bytes at `address` lie within the `size` bytes at `start`.
constexpr bool lies_within(std::uint64_t address, std::uint64_t length, std::uint64_t start,
                           std::uint64_t size) {
  return address >= start && address - start <= size && length <= size - (address - start);
}

}  // namespace cordma::detail::shm
