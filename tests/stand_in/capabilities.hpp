#pragma once

#include <cstdint>

namespace stand_in {

// What the device reports, and holds its users to.
struct capabilities {
  std::uint32_t max_queue_depth = 16384;
  std::uint32_t max_shared_receives = 16384;  // 0: no shared receive queues
  std::uint32_t max_gather = 16;
  std::uint32_t max_inline = 256;
  std::uint32_t max_transfer = 1U << 30;
  int max_completion_entries = 1 << 20;
  std::uint8_t max_reads_issued = 16;
  std::uint8_t max_reads_served = 16;
  bool has_atomics = true;
  bool has_windows = true;
  bool has_raw_packets = false;
  bool has_flow_steering = false;
  // No immediates and no wait for a receive; the kernel itself starts and halts queue pairs.
  bool is_iwarp = false;
};

}  // namespace stand_in
