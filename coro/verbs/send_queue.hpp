#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include <cordma/coro/transport/link.hpp>
#include <cordma/coro/verbs/request_id.hpp>
#include <cordma/lib/flow/send_window.hpp>
#include <cordma/lib/flow/staging_ring.hpp>
#include <cordma/lib/verbs/registered_pages.hpp>

namespace cordma::detail {

// A probe is an empty write: it needs neither a key nor a receive.
enum class verb : std::uint8_t { send, write, read, fetch_add, compare_swap, bind, probe };

// Builds one chain of verbs requests, and turns completion entries into finished ones.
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

  send_queue(const shape& limits, registered_pages staging, link_counters& counters);

  bool has_room() const { return window_.has_room(); }
  bool is_idle() const { return window_.idle(); }

  // A key must fit 32 bits. `fill` gets the place for the bytes.
  template <verb Verb, class Fill>
  admission add_staged(std::size_t size, remote_place target, immediate_value immediate, Fill fill) {
    const std::optional<std::size_t> offset = has_room() ? ring_.take(size) : std::nullopt;
    if (!offset) return admission::no_room;
    *next_entries() = staging_.entry(*offset, size);
    // Some devices take an empty entry for 2 GiB.
    append<Verb>(size == 0 ? 0 : 1, size, true, target, immediate);
    fill(staging_.at(*offset));
    return admission::copied;
  }
  admission add_atomic(const atomic_update& update);

  // Both need room. The caller fills in the entries first.
  ibv_sge* next_entries() { return next_->sg_list; }
  template <verb Verb>
  admission add_borrowed(int entries, std::size_t size, remote_place target,
                         immediate_value immediate) {
    append<Verb>(entries, size, false, target, immediate);
    return admission::borrowed;
  }

  // Needs room. Returns the window's new key.
  std::uint32_t add_bind(ibv_mw& window, const ibv_mw_bind_info& target);

  // All that was added since the last call, or null. Post it before adding more.
  ibv_send_wr* take_chain();

  // Returns the failure that the entry reports, if any.
  error on_completion(const ibv_wc& entry);

 private:
  // What must be known when a request completes. Only an atomic has the last two.
  struct record {
    verb kind;
    std::uint64_t staging_mark;
    const std::byte* staged;
    std::uint64_t* old_value;
  };

  template <verb Verb>
  void append(int entries, std::size_t size, bool staged, remote_place target,
              immediate_value immediate) {
    constexpr bool is_send = Verb == verb::send;
    ibv_send_wr& out = append(Verb, {size, staged, is_send || immediate});
    out.num_sge = entries;
    out.opcode = is_send ? IBV_WR_SEND : Verb == verb::read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
    if (immediate) [[unlikely]] {
      out.opcode = is_send ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
      out.imm_data = htobe32(*immediate);
    }
    // From 1 to max_inline bytes.
    out.send_flags = Verb != verb::read && size - 1 < limits_.max_inline ? IBV_SEND_INLINE : 0;
    if (!is_send) out.wr.rdma = {target.address, static_cast<std::uint32_t>(target.key)};
  }
  ibv_send_wr& append(verb kind, const send_window::request& traits) {
    if (window_.must_signal_before(traits, counters_.awaited)) signal_last();
    window_.add(traits);
    const std::uint64_t number = counters_.added = window_.added();
    record& kept = record_of(number);
    kept.kind = kind;
    kept.staging_mark = ring_.mark();
    next_->wr_id = first_id_ | (number & request_id::number_mask);
    return *next_++;
  }
  void signal_last() {
    next_[-1].send_flags |= IBV_SEND_SIGNALED;
    window_.signal_last();
  }
  record& record_of(std::uint64_t number) { return records_[number & record_mask_]; }
  void finish_through(std::uint64_t number);

  shape limits_;
  registered_pages staging_;
  link_counters& counters_;
  staging_ring ring_;
  send_window window_;
  std::uint64_t first_id_;
  // Each request keeps its link to the next and to its entries, but for the end of the last chain.
  std::vector<ibv_send_wr> chain_;
  std::vector<ibv_sge> entries_;
  ibv_send_wr* next_ = chain_.data();
  ibv_send_wr* cut_ = chain_.data();
  std::vector<record> records_;
  std::size_t record_mask_ = records_.size() - 1;
  std::size_t atomics_in_flight_ = 0;
  bool failed_ = false;
};

}  // namespace cordma::detail
