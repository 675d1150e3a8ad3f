#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/block.hpp>

namespace cordma::detail {

// A slab allocator of registered memory for the whole process. Small pieces share a block, so most
// allocations make no system call and pin no further page. Any thread may use it.
class pool : public std::enable_shared_from_this<pool> {
 public:
  static constexpr std::size_t smallest_piece = 64;
  static constexpr std::size_t largest_piece = std::size_t{64} << 10;
  static constexpr std::size_t largest_slab = std::size_t{1} << 20;
  static constexpr std::size_t largest_alignment = std::size_t{1} << 30;

  struct piece {
    std::shared_ptr<block> owner_block;  // Dropping its last copy gives the piece back.
    std::span<std::byte> bytes;
  };

  // The process's pool, which lives while a user or a piece does.
  static std::shared_ptr<pool> shared();

  // The piece is zeroed, and aligned to at least 64 bytes. `device_node` is called only for a new
  // block.
  result<piece> allocate(std::size_t size, memory_options options = {},
                         const std::function<int()>& device_node = {});

 private:
  struct slab {
    slab(std::shared_ptr<block> whole, std::size_t piece_size);
    std::shared_ptr<block> memory;
    std::vector<std::byte*> unused;
    std::size_t in_use = 0;
  };
  // Slabs with room come first.
  using slab_list = std::list<slab>;

  static result<> grow(slab_list& slabs, std::size_t piece_size, const placement& where);
  void give_back(slab_list& slabs, slab_list::iterator from, std::byte* start);

  process_mark process_;  // A forked child shares the blocks, and needs a pool of its own.
  process_mutex mutex_;
  // For each node, page size and ordering, there is one list for each power of two.
  std::map<std::tuple<std::optional<int>, bool, bool>, std::array<slab_list, 11>> size_classes_;
  static_assert(smallest_piece << 10 == largest_piece);
};

}  // namespace cordma::detail
