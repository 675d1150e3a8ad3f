// A protection domain and the two ways to name memory in it.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

// ibv_dealloc_mw has internal linkage, so it cannot be part of a type in a header.
int free_memory_window(ibv_mw* window);

using protection_domain = c_handle<ibv_pd, ibv_dealloc_pd>;
// These two must go before their domain, and a window before the region that it is bound to.
using memory_region = c_handle<ibv_mr, ibv_dereg_mr>;
using memory_window = c_handle<ibv_mw, free_memory_window>;

result<protection_domain> make_protection_domain(ibv_context& device);
// Requests name its first byte by `address`, if that is given.
result<memory_region> make_memory_region(ibv_pd& domain, std::span<std::byte> bytes,
                                         unsigned access,
                                         std::optional<std::uint64_t> address = {});
// Of type 2: once bound, it works on one queue pair alone.
result<memory_window> make_memory_window(ibv_pd& domain);

}  // namespace cordma::detail
