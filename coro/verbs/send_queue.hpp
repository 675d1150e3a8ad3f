#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include <cordma/coro/transport/link.hpp>
#include <cordma/lib/flow/send_window.hpp>
#include <cordma/lib/flow/staging_ring.hpp>
#include <cordma/lib/verbs/device.hpp>
#include <cordma/lib/verbs/registered_pages.hpp>

namespace cordma::detail {

// Turns work into one chain of verbs requests, and completion entries into finished work.
class send_queue : pinned {
 public:
  struct shape {
    std::uint64_t owner;
    std::uint32_t depth;
    std::uint32_t max_gather;
    std::uint32_t max_inline;
  };

  // Enough to keep messages of the largest size flowing, up to a point.
  static std::size_t staging_size(std::size_t max_message_size);

  send_queue(device& adapter, const shape& limits, registered_pages staging,
             link_counters& counters);

  bool has_room() const { return window_.has_room(); }
  bool is_idle() const { return window_.idle(); }

  // Any work but an exposure.
  admission add(const work& request, error& refusal);
  // Needs room. Returns the window's new key.
  std::uint32_t add_bind(ibv_mw& window, const ibv_mw_bind_info& target);

  // All that was added since the last call, or null. Post it before adding more.
  ibv_send_wr* take_chain();

  // Returns the failure that the entry reports, if any.
  error on_completion(const ibv_wc& entry);

 private:
  // What must be known when a request completes.
  struct record {
    work_kind kind;
    std::uint64_t staging_mark;
    const std::byte* staged;
    std::uint64_t* old_value;
  };

  admission add_staged(const work& request, std::size_t size);
  admission add_borrowed(const work& request, std::size_t size, error& refusal);
  ibv_sge* next_entries() { return &entries_[chained_ * limits_.max_gather]; }
  ibv_send_wr& append(const work& request, const send_window::request& traits);
  void signal_last();
  record& record_of(std::uint64_t number) { return records_[number & (records_.size() - 1)]; }
  void finish_through(std::uint64_t number);

  device& adapter_;
  shape limits_;
  registered_pages staging_;
  link_counters& counters_;
  staging_ring ring_;
  send_window window_;
  std::vector<ibv_send_wr> chain_;
  std::vector<ibv_sge> entries_;
  std::size_t chained_ = 0;
  std::vector<record> records_;
  std::size_t atomics_in_flight_ = 0;
  bool failed_ = false;
};

// The entry for memory of the caller's, which is registered here if it is not yet.
result<ibv_sge> entry_for(device& adapter, const slice& memory);

}  // namespace cordma::detail
