#pragma once

#include <cstddef>
#include <cstdint>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/verbs/protection_domain.hpp>

namespace cordma::detail {

// Memory of the library's own, for one device, with no remote rights.
struct registered_pages {
  static result<registered_pages> make(ibv_pd& domain, std::size_t size) {
    auto pages = mapping::anonymous(size);
    if (!pages) return pages.error();
    auto region = make_memory_region(domain, pages->bytes(), IBV_ACCESS_LOCAL_WRITE);
    if (!region) return region.error();
    return registered_pages{std::move(*pages), std::move(*region)};
  }

  std::byte* at(std::size_t offset) const { return pages.bytes().data() + offset; }

  ibv_sge entry(std::size_t offset, std::size_t size) const {
    return {reinterpret_cast<std::uintptr_t>(at(offset)), static_cast<std::uint32_t>(size),
            region->lkey};
  }

  mapping pages;
  memory_region region;
};

}  // namespace cordma::detail
