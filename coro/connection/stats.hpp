#pragma once

#include <cstdint>

namespace cordma {

// Totals, then present levels.
struct connection_stats {
  std::uint64_t messages_sent, messages_received, bytes_sent, bytes_received, bytes_read,
      bytes_written;
  std::uint64_t posts, completions;  // calls that ring the device; completion entries
  // Operations that wait in software; requests that the peer has yet to confirm; messages lent.
  std::uint32_t waiting, in_flight, leases_held;
};

}  // namespace cordma
