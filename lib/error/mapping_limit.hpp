// Detects the limit on a process's memory mappings, which the kernel reports only as ENOMEM.
#pragma once

#include <cstddef>
#include <optional>

namespace cordma::detail {

// The value of vm.max_map_count, if the process has about that many mappings. It counts them, so
// call it only after a failure.
std::optional<std::size_t> reached_mapping_limit();

}  // namespace cordma::detail
