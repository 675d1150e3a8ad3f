#include <algorithm>
#include <bit>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/memory/pool.hpp>

namespace cordma::detail {

pool::slab::slab(std::shared_ptr<block> whole, std::size_t piece_size) : memory(std::move(whole)) {
  for (std::size_t end = memory->bytes().size(); end != 0; end -= piece_size) {
    unused.push_back(&memory->bytes()[end - piece_size]);
  }
}

std::shared_ptr<pool> pool::shared() {
  static constinit process_wide<std::weak_ptr<pool>> of_process;
  const auto current = of_process.lock();
  std::shared_ptr<pool> instance = current->lock();
  if (!instance || instance->process_.is_inherited()) {
    *current = instance = std::make_shared<pool>();
  }
  return instance;
}

result<pool::piece> pool::allocate(std::size_t size, memory_options options,
                                   const std::function<int()>& device_node) {
  if (options.numa_node == unknown_node) options.numa_node.reset();
  if (options.numa_node && (*options.numa_node < 0 || *options.numa_node >= most_nodes)) {
    return error(errc::invalid_argument,
                 text("numa_node is ", *options.numa_node, ", but must be from 0 to ",
                      most_nodes - 1, ", or be left out"));
  }
  if (!std::has_single_bit(options.alignment) || options.alignment > largest_alignment) {
    return error(errc::invalid_argument, text("alignment is ", options.alignment,
                                              ", but must be a power of two, up to 1 GiB"));
  }
  const auto where = [&] {
    return placement{options, device_node && !options.numa_node ? device_node() : unknown_node};
  };
  // A block starts on a page, and a piece on a multiple of its size within its block.
  if (size > largest_piece || options.alignment > page_size()) {
    const std::size_t slack = options.alignment - std::min(options.alignment, page_size());
    const auto own = block::allocate(size + std::min(slack, SIZE_MAX - size), where());
    if (!own) return own.error();
    const auto start = reinterpret_cast<std::uintptr_t>((*own)->bytes().data());
    return piece{*own, (*own)->bytes().subspan(round_up(start, options.alignment) - start, size)};
  }
  const std::size_t piece_size = std::bit_ceil(std::max({size, smallest_piece, options.alignment}));

  std::unique_lock lock(mutex_);
  slab_list& slabs =
      size_classes_[{options.numa_node, options.huge_pages, options.relaxed_ordering}]
                   [std::countr_zero(piece_size / smallest_piece)];
  if (slabs.empty() || slabs.front().unused.empty()) {
    if (auto grown = grow(slabs, piece_size, where()); !grown) return grown.error();
  }
  const auto from = slabs.begin();
  std::byte* const start = from->unused.back();
  from->unused.pop_back();
  ++from->in_use;
  if (from->unused.empty()) slabs.splice(slabs.end(), slabs, from);
  lock.unlock();

  std::fill_n(start, piece_size, std::byte{0});
  const auto give_back = [self = shared_from_this(), &slabs, from, start](block*) {
    self->give_back(slabs, from, start);
  };
  return piece{{from->memory.get(), give_back}, {start, size}};
}

// Slabs double in size, so a program that allocates little pins little.
result<> pool::grow(slab_list& slabs, std::size_t piece_size, const placement& where) {
  const std::size_t doublings = std::min<std::size_t>(slabs.size(), 10);
  auto pages = block::allocate(
      std::min(std::max(piece_size, page_size()) << doublings, largest_slab), where);
  if (!pages) return pages.error();
  slabs.emplace_front(std::move(*pages), piece_size);
  return {};
}

void pool::give_back(slab_list& slabs, slab_list::iterator from, std::byte* start) {
  slab_list released;  // Deregistering is slow, so it happens after the unlock.
  const std::lock_guard lock(mutex_);
  from->unused.push_back(start);
  slabs.splice(slabs.begin(), slabs, from);
  // An empty slab is kept only while no other has room, so that alternating allocations and frees
  // do not register memory each time.
  const auto next = std::next(from);
  --from->in_use;
  if (next == slabs.end() || next->unused.empty()) return;
  if (from->in_use == 0) {
    released.splice(released.end(), slabs, from);
  } else if (next->in_use == 0) {
    released.splice(released.end(), slabs, next);
  }
}

}  // namespace cordma::detail
