#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/verbs/send_queue.hpp>

namespace cordma::detail {

// The exposures of one queue pair. Each is a type 2 memory window if it can be, and otherwise a
// memory region of its own. A window that was invalidated is bound again, with no system call.
class window_table : immovable {
 public:
  static constexpr std::size_t most_spare_windows = 256;

  explicit window_table(const link_counters& counters) : counters_(counters) {}

  result<submit_result> add(const slice& memory, rights access, exposure_options options,
                            grant& granted, device& adapter, send_queue& sends);
  // The peer has invalidated that key.
  void on_invalidated(std::uint32_t key);
  // Whether `invalidate` could spare the window. Poll first, since the peer may have done it.
  bool may_invalidate(std::uint64_t id, const device& adapter, const send_queue& sends);
  void invalidate(std::uint64_t id, send_queue& sends);
  bool is_invalidating(std::uint64_t id);
  // A window that is not known to be invalid is freed, which needs no request and so cannot wait.
  result<> revoke(std::uint64_t id);

  // Call `revoke_all` before the queue pair is destroyed, and `close` after. `close` releases
  // everything; `revoke` then fails for an rkey that may still work.
  void revoke_all();
  void close(bool device_is_gone);

 private:
  struct window {
    std::shared_ptr<ibv_mr> exact_region;  // where windows ignore their bounds
    memory_window handle;
    std::uint32_t key = 0;
    unsigned binds = 0;
    // The numbers of the requests after which it is valid, and invalid again.
    std::uint64_t bound_at = 0, invalid_at = 0;
  };
  struct binding {
    window* bound = nullptr;
    memory_region region;  // if there is no window
  };

  static result<binding> open_region(const slice& memory, unsigned access, bool from_zero,
                                     remote_region& advertised, const device& adapter);
  result<binding> open_window(const slice& memory, unsigned access, remote_region& advertised,
                              device& adapter, send_queue& sends);
  result<window*> take_window(device& adapter);
  result<> release(window& used);

  const link_counters& counters_;
  std::unordered_map<std::uint32_t, window> windows_;  // by the part of the key that stays
  std::vector<window*> spare_windows_;
  slot_table<binding> bindings_;
  std::map<std::uint64_t, error> unrevoked_;
};

}  // namespace cordma::detail
