#include <mutex>

#include <cordma/lib/memory/arena.hpp>
#include <cordma/lib/memory/memory_file.hpp>

namespace cordma::detail {

arena::part::~part() {
  if (owner_arena->process_.is_inherited()) return;
  placed.withdraw_from(pages);
  owner_arena->release(*this);
}

// Freeing pages zeroes them in a child too, as in a daemon whose parent has returned from main.
void arena::release(const part& destroyed) {
  const std::size_t size = destroyed.pages.bytes().size();
  const bool is_unshared = destroyed.forks_before == forks_begun();
  if (is_unshared) free_pages(descriptor(), destroyed.offset, size);
  const std::lock_guard lock(mutex_);
  follow_children();
  if (is_unshared) return;
  const kept_range range{destroyed.offset, size, destroyed.first_children, children_.latest()};
  children_.may_have_children(range.first, range.last)
      ? kept_for_children_.push_back(range)
      : free_pages(descriptor(), range.offset, range.size);
}

child_tracker::generation arena::next_children() {
  const std::lock_guard lock(mutex_);
  follow_children();
  return children_.current();
}

void arena::follow_children() {
  if (!children_.update()) return;
  std::erase_if(kept_for_children_, [this](const kept_range& each) {
    if (children_.may_have_children(each.first, each.last)) return false;
    free_pages(descriptor(), each.offset, each.size);
    return true;
  });
}

result<std::shared_ptr<arena>> arena::shared() {
  static constinit process_wide<std::weak_ptr<arena>> of_process;
  const auto current = of_process.lock();
  std::shared_ptr<arena> instance = current->lock();
  if (instance && !instance->process_.is_inherited()) return instance;
  auto file = make_memory_file("cordma-buffers");
  if (!file) return file.error();
  instance.reset(new arena(std::move(*file)));
  *current = instance;
  return instance;
}

result<std::unique_ptr<arena::part>> arena::allocate(std::size_t size, const placement& where) {
  // Reject an absurd size first, so that it does not use up the offsets.
  if (auto possible = mapping::anonymous(size); !possible) return possible.error();
  const std::size_t unit = where.wanted.huge_pages ? huge_page_size() : page_size();
  const std::uint64_t offset =
      round_up(end_.fetch_add(round_up(size, unit) + unit - page_size()), unit);
  auto pages = allocate_in(descriptor(), offset, size, where);
  if (!pages) return pages.error();
  auto made = std::make_unique<part>(shared_from_this(), offset, std::move(*pages), where);
  if (where.wanted.huge_pages) {
    if (auto collapsed = collapse_into_huge_pages(made->pages); !collapsed)
      return collapsed.error();
  }
  return made;
}

}  // namespace cordma::detail
