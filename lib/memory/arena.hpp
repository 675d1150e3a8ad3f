#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/error.hpp>
#include <cordma/lib/memory/child_tracker.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/memory/placement.hpp>

namespace cordma::detail {

// One memory file that holds all allocated buffers of the process, so that peers on this host can
// map them, at the cost of one descriptor. An offset is never used twice, so a peer's stale mapping
// can reach nothing that is alive. Any thread may use it.
class arena : public std::enable_shared_from_this<arena>, immovable {
 public:
  // A mapped range of the file. Its pages are freed once it is destroyed, and no forked child has
  // them.
  class part : immovable {
   public:
    part(std::shared_ptr<arena> owner, std::uint64_t start, mapping mapped, placement where)
        : owner_arena(std::move(owner)), offset(start), pages(std::move(mapped)), placed(where) {}
    ~part();

    const std::shared_ptr<arena> owner_arena;
    const std::uint64_t offset;
    const mapping pages;
    const placement placed;
    const unsigned forks_before = forks_begun();
    const child_tracker::generation first_children = owner_arena->next_children();
  };

  // The process's arena, which lives while a user or a part does.
  static result<std::shared_ptr<arena>> shared();

  int descriptor() const { return file_.get(); }
  // If huge pages are wanted, they are transparent ones, and the size must be a multiple of theirs.
  result<std::unique_ptr<part>> allocate(std::size_t size, const placement& where = {});

 private:
  explicit arena(file_descriptor file) : file_(std::move(file)) {}

  // The range of a destroyed part, and the generations of children that may have it.
  struct kept_range {
    std::uint64_t offset;
    std::size_t size;
    child_tracker::generation first, last;
  };

  child_tracker::generation next_children();
  void release(const part& destroyed);
  void follow_children();

  file_descriptor file_;
  process_mark process_;  // A forked child shares the file, and must leave it alone.
  std::atomic<std::uint64_t> end_ = 0;

  process_mutex mutex_;  // guards the rest
  child_tracker children_;
  std::vector<kept_range> kept_for_children_;
};

}  // namespace cordma::detail
