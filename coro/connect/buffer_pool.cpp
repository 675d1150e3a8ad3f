#include <algorithm>
#include <deque>
#include <vector>

#include <cordma/coro/connect/buffer_pool.hpp>
#include <cordma/coro/context/context_state.hpp>
#include <cordma/coro/core/owned_state.hpp>
#include <cordma/lib/base/recycler.hpp>

namespace cordma {
namespace {

using namespace detail;

// It lives until its handle is gone and all its buffers are back.
class buffer_pool_state final : public owned_state {
 public:
  buffer_pool_state(std::shared_ptr<scheduler> owner, const extent& whole, std::size_t size,
                    std::size_t stride)
      : owned_state(std::move(owner)) {
    for (std::size_t end = whole.bytes.size(); end != 0; end -= stride) {
      free_.push_back(
          &parts_.emplace_back(*this, whole.owner_block, whole.bytes.subspan(end - stride, size)));
    }
  }

  void start_take(operation& started) {
    waiters_.push_back(started);
    serve();
  }

  // The newest, which is most likely in the cache.
  void serve() {
    for (; !free_.empty() && !waiters_.empty() && waiters_.front().claim(); free_.pop_back()) {
      waiters_.front().succeed(maker::make<buffer>(free_.back()->lend()));
    }
    if (!has_handle() && free_.size() == parts_.size()) destroy_later();
  }

 private:
  struct part {
    part(buffer_pool_state& pool, std::shared_ptr<block> whole, std::span<std::byte> bytes)
        : owner(pool), memory(std::move(whole), bytes) {}

    // The last reference goes when every context has released the memory.
    std::shared_ptr<extent> lend() {
      return {&memory, [this](extent*) { owner.get_scheduler().dispatch(return_job); },
              recycling_allocator<extent>()};
    }
    void on_return() {
      owner.free_.push_back(this);
      owner.serve();
    }

    buffer_pool_state& owner;
    extent memory;
    job return_job{callback::to<&part::on_return>(this)};
  };

  void on_handle_released() override {
    waiters_.finish_all({errc::cancelled, "the buffer_pool was destroyed"});
    serve();
  }

  std::deque<part> parts_;
  std::vector<part*> free_;
  operation_queue waiters_;
};

constexpr op_type take_buffer_type{.name = "take",
                                   .start = on_target<&buffer_pool_state::start_take>,
                                   .serve = on_target<&buffer_pool_state::serve>};

}  // namespace

result<buffer_pool> buffer_pool::open(context& owner, std::size_t size, std::size_t count,
                                      memory_options options) {
  return context_access::attempt(
      "buffer_pool::open", owner, [&](context_state& state) -> result<buffer_pool> {
        if (size == 0 || count == 0) {
          return error(errc::invalid_argument, "the size and the count must be at least 1");
        }
        const std::size_t stride =
            round_up(size, std::max(options.alignment, pool::smallest_piece));
        if (stride < size || count > SIZE_MAX / stride) {
          return error(errc::resource_limit, "no process has that much memory");
        }
        const auto whole = owner.allocate(stride * count, options);
        if (!whole) return whole.error();
        const extent& memory = *slice_access::extent_of(*whole);
        return buffer_pool(
            (new buffer_pool_state(state.shared_scheduler(), memory, size, stride))->make_handle());
      });
}

op<buffer> buffer_pool::take() { return {take_buffer_type, state_.target()}; }

}  // namespace cordma
