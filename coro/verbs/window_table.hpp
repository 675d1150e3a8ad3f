#pragma once

#include <cstdint>

#include <cordma/coro/transport/link.hpp>
#include <cordma/coro/verbs/send_queue.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/verbs/device.hpp>

namespace cordma::detail {

// The exposures of one queue pair. It must go before that does.
class window_table {
 public:
  result<admission> add(const slice& memory, rights access, grant& granted, device& adapter,
                        send_queue& sends);
  // Frees the window rather than post an invalidation, which a peer could stall.
  result<bool> revoke(std::uint64_t id);

 private:
  struct opening {
    memory_region region;  // of exactly that slice, where a window is missing or keeps no bounds
    memory_window window;
  };

  static result<opening> open(const slice& memory, rights access, remote_region& advertised,
                              device& adapter, send_queue& sends);

  slot_table<opening> openings_;
};

}  // namespace cordma::detail
