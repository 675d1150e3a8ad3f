// Writes and atomics on a peer's mapped memory that cannot land after a revocation, even if this
// thread is stopped in the middle of one.
//
// Each is a restartable sequence (rseq) that begins by comparing the grant's key. Whenever the
// kernel takes the thread off its processor, it sends the thread back to that comparison. So the
// owner need wait only for a thread that is running.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/transport/shm/segment.hpp>

namespace cordma::detail::shm {

// Whether this thread can use the two below. They need x86-64 and glibc 2.35.
bool has_revocable_writes();

// False if `granted` has ceased to hold the key. A first part may then have been written.
bool write_while_granted(const word& granted, std::uint64_t key, std::span<const std::byte> from,
                         std::byte* to);

// As apply_atomic, or nothing if `granted` has ceased to hold the key.
std::optional<std::uint64_t> update_while_granted(const word& granted, std::uint64_t key,
                                                  one_sided_kind kind, std::byte* place,
                                                  std::uint64_t operand, std::uint64_t desired);

}  // namespace cordma::detail::shm
