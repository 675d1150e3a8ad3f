#include <cerrno>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/protection_domain.hpp>

namespace cordma::detail {

int free_memory_window(ibv_mw* window) { return ::ibv_dealloc_mw(window); }

result<protection_domain> make_protection_domain(ibv_context& device) {
  protection_domain domain(::ibv_alloc_pd(&device));
  if (!domain) return from_errno("ibv_alloc_pd", errno);
  return domain;
}

result<memory_region> make_memory_region(ibv_pd& domain, std::span<std::byte> bytes,
                                         unsigned access, std::optional<std::uint64_t> address) {
  const std::uint64_t first = address.value_or(reinterpret_cast<std::uintptr_t>(bytes.data()));
  memory_region region(::ibv_reg_mr_iova2(&domain, bytes.data(), bytes.size(), first, access));
  if (!region) {
    const int number = errno;
    return from_pinning_errno(text("ibv_reg_mr of ", bytes.size(), " bytes"), number);
  }
  return region;
}

result<memory_window> make_memory_window(ibv_pd& domain) {
  memory_window window(::ibv_alloc_mw(&domain, IBV_MW_TYPE_2));
  if (!window) return from_errno("ibv_alloc_mw", errno);
  return window;
}

}  // namespace cordma::detail
