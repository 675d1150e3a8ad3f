#pragma once

#include <cstdint>
#include <map>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/verbs/send_queue.hpp>

namespace cordma::detail {

// The exposures of one queue pair.
class window_table {
 public:
  result<submit_result> add(const slice& memory, rights access, exposure_options options,
                            grant& granted, device& adapter, send_queue& sends);
  // Frees the window rather than post an invalidation, which a peer could stall.
  result<bool> revoke(std::uint64_t id);
  // Before and after the queue pair is destroyed. The second lets go of all, and `revoke` then
  // fails for a key that may still work.
  void revoke_all();
  void close(bool device_is_gone);

 private:
  struct binding {
    memory_region region;  // of exactly that slice, where a window is missing or keeps no bounds
    memory_window window;
  };

  static result<binding> open(const slice& memory, rights access, exposure_options options,
                              remote_region& advertised, device& adapter, send_queue& sends);

  slot_table<binding> bindings_;
  std::map<std::uint64_t, error> unrevoked_;
};

}  // namespace cordma::detail
