#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <cordma/lib/rdma/completion_queue.hpp>
#include <cordma/lib/transport/verbs/send_queue.hpp>

namespace cordma::detail {
namespace {

const char* name_of(verb kind) {
  constexpr std::array names{"send",         "write",       "read",      "fetch_add",
                             "compare_swap", "window bind", "keepalive", "window invalidation"};
  return names[static_cast<std::size_t>(kind)];
}

// A chain that keeps requests back may grow to twice the depth before it starts at the front again.
std::size_t laps_of(const send_queue::shape& limits) { return limits.burst < limits.depth ? 2 : 1; }

}  // namespace

std::size_t send_queue::staging_size(const connection_options& options) {
  // Connections on a shared receive queue are many and fill the wire together, so each needs less.
  const std::size_t least = std::size_t{options.shared_receive_memory != 0 ? 32U : 128U} << 10;
  constexpr std::size_t most_extra = std::size_t{1} << 20;
  const std::size_t one = round_up(options.max_message_size, staging_ring::alignment);
  return std::max(least, one + std::min(one, most_extra));
}

send_queue::send_queue(const shape& limits, registered_pages staging, link_counters& counters)
    : limits_(limits),
      staging_(std::move(staging)),
      counters_(counters),
      ring_(staging_.pages.bytes().size()),
      window_(limits.depth, staging_.pages.bytes().size()),
      first_id_(request_id{limits.owner, false, 0}.pack()),
      chain_(laps_of(limits) * limits.depth),
      entries_(chain_.size() * limits.max_gather),
      inline_bytes_(std::make_unique_for_overwrite<std::byte[]>(laps_of(limits) * chain_.size() *
                                                                limits.max_inline)),
      records_(std::bit_ceil(limits.depth)) {
  for (std::size_t i = 0; i < chain_.size(); ++i) {
    chain_[i].next = &chain_[i] + 1;
    chain_[i].sg_list = &entries_[i * limits.max_gather];
  }
}

submit_result send_queue::add_atomic(one_sided_kind kind, atomic_operands& operands,
                                     remote_place target) {
  if (!has_room()) return submit_result::no_room;
  const send_window::request traits{.bytes = sizeof operands.old_value, .staged = true};
  make_way_for(traits);
  const std::byte* const place = stage(traits.bytes);
  if (place == nullptr) return submit_result::no_room;
  const bool adds = kind == one_sided_kind::fetch_add;
  ibv_send_wr& added = append(adds ? verb::fetch_add : verb::compare_swap, traits);
  added.num_sge = 1;
  added.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
  added.send_flags = 0;
  added.wr.atomic = {target.address, operands.operand, operands.desired,
                     static_cast<std::uint32_t>(target.key)};
  record_of(window_.added()).staged = place;
  record_of(window_.added()).old_value = &operands.old_value;
  ++atomics_in_flight_;
  return submit_result::borrowed;
}

ibv_send_wr& send_queue::append_local(verb kind, ibv_wr_opcode opcode) {
  if (!depends_on_the_peer()) last_of_local_run_ = window_.added() + 1;
  make_way_for({});
  ibv_send_wr& added = append(kind, {});
  added.num_sge = 0;
  added.opcode = opcode;
  added.send_flags = 0;
  return added;
}

void send_queue::add_invalidation(std::uint32_t key) {
  append_local(verb::invalidation, IBV_WR_LOCAL_INV).invalidate_rkey = key;
}

std::uint32_t send_queue::add_bind(ibv_mw& window, const ibv_mw_bind_info& target) {
  ibv_send_wr& added = append_local(verb::bind, IBV_WR_BIND_MW);
  added.imm_data = 0;  // Soft-RoCE refuses a bind that has one left from an earlier request.
  added.bind_mw = {&window, ::ibv_inc_rkey(window.rkey), target};
  return added.bind_mw.rkey;
}

ibv_send_wr* send_queue::take_chain() {
  if (posted_ == window_.added()) return nullptr;
  cut_->next = cut_ + 1;
  if (first_kept_ != nullptr ||
      (last_message_ > posted_ && window_.added() - window_.completed() > limits_.burst)) {
    return take_part_of_chain();
  }
  signal_last();
  posted_ = window_.added();
  cut_ = std::exchange(next_, chain_.data()) - 1;
  cut_->next = nullptr;
  next_inline_ = inline_bytes_.get();
  return chain_.data();
}

// A completion follows whatever is posted, and leads to the next call.
ibv_send_wr* send_queue::take_part_of_chain() {
  if (window_.signalled() != window_.added()) signal_last();
  ibv_send_wr* const first = first_kept_ != nullptr ? first_kept_ : chain_.data();
  const std::uint64_t before = posted_;
  const std::uint64_t last = before < last_before_front_ ? last_before_front_ : window_.added();
  while (posted_ != last) {
    const std::uint64_t end_of_run = record_of(posted_).next_signalled;
    const bool is_beyond_burst = end_of_run - window_.completed() > limits_.burst;
    if (is_beyond_burst && last_message_ > posted_ && posted_ != window_.completed()) break;
    posted_ = end_of_run;
  }
  first_kept_ = first + (posted_ - before);
  if (posted_ != before) {
    cut_ = first_kept_ - 1;
    cut_->next = nullptr;
    if (posted_ == last_before_front_) first_kept_ = chain_.data();
  }
  if (posted_ == window_.added()) {
    first_kept_ = nullptr;
    is_odd_lap_ = true;
    start_at_front();
  } else if (next_ - chain_.data() >= limits_.depth) {
    last_before_front_ = window_.added();
    start_at_front();
  }
  return posted_ != before ? first : nullptr;
}

void send_queue::start_at_front() {
  next_ = chain_.data();
  is_odd_lap_ = !is_odd_lap_;
  next_inline_ = inline_bytes_.get() + (is_odd_lap_ ? chain_.size() * limits_.max_inline : 0);
}

error send_queue::on_completion(const ibv_wc& entry) {
  const std::uint64_t tag = request_id::unpack(entry.wr_id).number;
  const std::uint64_t ahead = (tag - window_.completed()) & count_mask;
  const std::uint64_t number = window_.completed() + ahead;
  if (failed_ || ahead == 0 || number > window_.added()) return {};
  if (entry.status == IBV_WC_SUCCESS) [[likely]] {
    ring_.give_back(record_of(number).staging_mark);
    finish_through(number);
    return {};
  }
  failed_ = true;
  // Requests before a real error have succeeded. A flush proves nothing, since devices may omit
  // entries.
  if (entry.status != IBV_WC_WR_FLUSH_ERR && ahead > 1) finish_through(number - 1);
  return from_completion(entry, name_of(static_cast<verb>(tag >> verb_shift)));
}

void send_queue::finish_through(std::uint64_t number) {
  for (auto each = window_.completed() + 1; atomics_in_flight_ != 0 && each <= number; ++each) {
    record& finished = record_of(each);
    if (finished.old_value == nullptr) continue;
    std::memcpy(std::exchange(finished.old_value, nullptr), finished.staged, sizeof(std::uint64_t));
    --atomics_in_flight_;
  }
  window_.complete_through(number);
  counters_.finished = number;
}

}  // namespace cordma::detail
