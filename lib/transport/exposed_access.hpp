// Accesses to exposed memory on a peer's behalf. The program may have unmapped or protected it, or
// cut its file short, and that must fail the access and not raise a signal.
#pragma once

#include <cstddef>
#include <span>

#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// Each is false if the exposed memory does not allow the access.
bool read_exposed(std::span<const std::byte> exposed, std::byte* to);
bool write_exposed(const std::byte* from, std::span<std::byte> exposed);
// These only try the place: before the kernel sends from it, and before an atomic.
bool is_readable(const std::byte* place);
bool is_writable(std::byte* place);

// The owner's error after any of those has failed.
error exposed_memory_lost();

}  // namespace cordma::detail
