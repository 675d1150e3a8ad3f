// Memory that another process can map: a memfd, which has no name and so leaves nothing behind.
#pragma once

#include <cstddef>
#include <cstdint>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma::detail {

// The file is empty, and sealed so that it can only grow. A mapping of it never loses its pages.
result<file_descriptor> make_memory_file(const char* label);

// Allocates that part now and maps it, so that a lack of memory is an error, not a later SIGBUS.
// For huge pages it only aligns the address; the offset and the size must be aligned too.
result<mapping> allocate_in(int file, std::uint64_t offset, std::size_t size,
                            const placement& where = {});
// Gives the pages of such a part back to the system.
void free_pages(int file, std::uint64_t offset, std::size_t size);

// Maps a part of a peer's file, if the file is sealed against shrinking and does have that part.
result<mapping> map_from_peer(int file, std::uint64_t offset, std::uint64_t size);

}  // namespace cordma::detail
