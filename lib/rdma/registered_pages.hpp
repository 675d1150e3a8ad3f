#pragma once

#include <cstddef>
#include <cstdint>

#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/rdma/device.hpp>

namespace cordma::detail {

// Pages of the library's own, registered with one device.
struct registered_pages {
  static result<registered_pages> make(const device& adapter, std::size_t size) {
    auto made = reserve(adapter, size);
    if (!made) return made;
    if (auto pinned = made->pin(adapter.domain()); !pinned) return pinned.error();
    return made;
  }
  // Maps the pages but does not pin them. Until `pin`, they can be used only for empty entries.
  static result<registered_pages> reserve(const device& adapter, std::size_t size) {
    auto pages = adapter.map_nearby(size);
    if (!pages) return pages.error();
    return registered_pages{std::move(*pages), nullptr, 0};
  }

  result<> pin(ibv_pd& domain, unsigned remote_access = 0) {
    auto made = make_memory_region(domain, pages.bytes(), IBV_ACCESS_LOCAL_WRITE | remote_access);
    if (!made) return made.error();
    region = std::move(*made);
    key = region->lkey;
    return {};
  }

  std::byte* at(std::size_t offset) const { return pages.bytes().data() + offset; }

  ibv_sge entry(std::size_t offset, std::size_t size) const {
    return {reinterpret_cast<std::uintptr_t>(at(offset)), static_cast<std::uint32_t>(size), key};
  }

  mapping pages;
  memory_region region;
  std::uint32_t key = 0;
};

}  // namespace cordma::detail
