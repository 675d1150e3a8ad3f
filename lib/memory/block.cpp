#include <cordma/lib/memory/block.hpp>

namespace cordma::detail {

result<std::shared_ptr<block>> block::allocate(std::size_t size) {
  auto made = std::make_shared<block>(std::span<std::byte>());
  if (const auto shared = arena::shared()) {
    if (auto part = (*shared)->allocate(size)) {
      made->shared_part_ = std::move(*part);
      made->bytes_ = made->shared_part_->pages.bytes();
      return made;
    }
  }
  auto pages = mapping::anonymous(size);
  if (!pages) return pages.error();
  made->private_pages_ = std::move(*pages);
  made->bytes_ = made->private_pages_.bytes();
  return made;
}

}  // namespace cordma::detail
