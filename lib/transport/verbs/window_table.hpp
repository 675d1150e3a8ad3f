#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/verbs/send_queue.hpp>

namespace cordma::detail {

// The exposures of one queue pair. Each is a type 2 memory window, or a memory region of its own on
// a device without windows and for read-only memory, to which no window can be bound.
class window_table {
 public:
  result<submit_result> add(const slice& memory, rights access, exposure_options options,
                            grant& granted, device& adapter, send_queue& sends) {
    if (!sends.has_room() || (adapter.traits().binds_need_idle_queue && !sends.is_idle())) {
      return submit_result::no_room;
    }
    auto opened = open(memory, access, options, granted.region, adapter, sends);
    if (!opened) return opened.error();
    const bool bind_is_queued = opened->window != nullptr;
    granted.id = bindings_.insert(std::move(*opened));
    return bind_is_queued ? submit_result::borrowed : submit_result::copied;
  }

  // Frees the window rather than post an invalidation, which a peer could stall.
  result<> revoke(std::uint64_t id) {
    if (unrevoked_.contains(id)) return unrevoked_[id];
    binding* found = bindings_.find(id);
    if (found == nullptr) return {};
    const bool has_window = found->window != nullptr;
    const int number =
        has_window ? ::ibv_dealloc_mw(found->window.get()) : ::ibv_dereg_mr(found->region.get());
    if (number != 0) {  // Keep it, to try again when the connection ends.
      return error(errc::device_error,
                   describe_errno(has_window ? "ibv_dealloc_mw" : "ibv_dereg_mr", number));
    }
    if (has_window) {
      std::ignore = found->window.release();
    } else {
      std::ignore = found->region.release();
    }
    bindings_.erase(id);
    return {};
  }

  // Call `revoke_all` before the queue pair is destroyed, and `close` after. `close` releases
  // everything; `revoke` then fails for an rkey that may still work.
  void revoke_all() {
    bindings_.for_each([&](std::uint64_t id, binding&) { std::ignore = revoke(id); });
  }

  // A window reaches nothing without its queue pair, but a region's key works on every other.
  void close(bool device_is_gone) {
    bindings_.for_each([&](std::uint64_t id, binding& each) {
      if (!each.window && !device_is_gone) {
        if (const auto revoked = revoke(id); !revoked) unrevoked_[id] = revoked.error();
      }
      bindings_.erase(id);
    });
  }

 private:
  static unsigned access_flags(rights access) {
    return (includes(access, rights::read) ? IBV_ACCESS_REMOTE_READ : 0) |
           (includes(access, rights::write) ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (includes(access, rights::atomic) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  }

  struct binding {
    memory_region region;  // covers just the slice, if windows are missing or ignore their bounds
    memory_window window;
  };

  static result<binding> open(const slice& memory, rights access, exposure_options options,
                              remote_region& advertised, device& adapter, send_queue& sends) {
    const unsigned flags = access_flags(access);
    const auto address = reinterpret_cast<std::uintptr_t>(memory.bytes().data());
    advertised = {options.from_zero ? 0 : address, memory.size()};

    const device_traits& traits = adapter.traits();
    block& whole = slice_access::block_of(memory);
    const bool uses_window = traits.has_windows && !whole.is_read_only();
    // The kernel requires an iova to have the same offset in its page as the real address.
    if (options.from_zero && !uses_window && address % page_size() != 0) {
      return error(errc::unsupported,
                   text(traits.name, " has no memory windows",
                        traits.has_windows ? " for read-only memory" : "",
                        ", so a slice that is exposed from zero must start on a page"));
    }
    binding made;
    if (!uses_window || (traits.windows_ignore_bounds && memory.size() != whole.bytes().size())) {
      const unsigned own = uses_window ? unsigned{IBV_ACCESS_MW_BIND} : flags;
      const unsigned local = whole.is_read_only() ? 0 : unsigned{IBV_ACCESS_LOCAL_WRITE};
      auto exact = make_memory_region(adapter.domain(), memory.bytes(), own | local,
                                      uses_window ? address : advertised.address);
      if (!exact) return exact.error();
      made.region = std::move(*exact);
    }
    if (!uses_window) {
      advertised.key = made.region->rkey;
      return made;
    }
    const result<ibv_mr*> region = made.region ? made.region.get() : adapter.region_of(whole);
    if (!region) return region.error();
    auto window = make_memory_window(adapter.domain());
    if (!window) return window.error();
    made.window = std::move(*window);
    const unsigned base = options.from_zero ? unsigned{IBV_ACCESS_ZERO_BASED} : 0;
    advertised.key = sends.add_bind(*made.window, {*region, address, memory.size(), flags | base});
    return made;
  }

  slot_table<binding> bindings_;
  std::map<std::uint64_t, error> unrevoked_;
};

}  // namespace cordma::detail
