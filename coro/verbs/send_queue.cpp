#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <cordma/coro/verbs/request_id.hpp>
#include <cordma/coro/verbs/send_queue.hpp>
#include <cordma/lib/verbs/completion_error.hpp>

namespace cordma::detail {
namespace {

struct verb {
  const char* name;
  ibv_wr_opcode plain;
  ibv_wr_opcode with_immediate = plain;
};

// In the order of work_kind. A probe is an empty write: it needs neither a key nor a receive.
constexpr std::array verbs{
    verb{"send", IBV_WR_SEND, IBV_WR_SEND_WITH_IMM},
    verb{"write", IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM},
    verb{"read", IBV_WR_RDMA_READ},
    verb{"fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD},
    verb{"compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP},
    verb{"window bind", IBV_WR_BIND_MW},
    verb{"keepalive", IBV_WR_RDMA_WRITE},
};

const verb& verb_of(work_kind kind) { return verbs[static_cast<std::size_t>(kind)]; }

bool needs_receive(const work& request) {
  return request.kind == work_kind::send || request.immediate;
}

void set_target(ibv_send_wr& out, const work& request) {
  const auto key = static_cast<std::uint32_t>(request.remote.key);
  if (request.old_value != nullptr) {
    out.wr.atomic = {request.remote.address, request.operand, request.desired, key};
  } else {
    out.wr.rdma = {request.remote.address, key};
  }
}

}  // namespace

result<ibv_sge> entry_for(device& adapter, const slice& memory) {
  const auto region = adapter.region_of(slice_access::block_of(memory));
  if (!region) return region.error();
  return ibv_sge{reinterpret_cast<std::uintptr_t>(memory.bytes().data()),
                 static_cast<std::uint32_t>(memory.size()), (*region)->lkey};
}

std::size_t send_queue::staging_size(std::size_t max_message_size) {
  constexpr std::size_t least = std::size_t{128} << 10;
  constexpr std::size_t most_extra = std::size_t{1} << 20;
  const std::size_t one = round_up(max_message_size, staging_ring::alignment);
  return std::max(least, one + std::min(one, most_extra));
}

send_queue::send_queue(device& adapter, const shape& limits, registered_pages staging,
                       link_counters& counters)
    : adapter_(adapter),
      limits_(limits),
      staging_(std::move(staging)),
      counters_(counters),
      ring_(staging_.pages.bytes().size()),
      window_(limits.depth, staging_.pages.bytes().size()),
      chain_(limits.depth),
      entries_(std::size_t{limits.depth} * limits.max_gather),
      records_(std::bit_ceil(limits.depth)) {}

admission send_queue::add(const work& request, error& refusal) {
  if (!has_room()) return admission::no_room;
  if (request.remote.key > UINT32_MAX) [[unlikely]] {
    refusal = {errc::invalid_argument, "the region's key has over 32 bits, so it is no verbs key"};
    return admission::refused;
  }
  if (request.old_value != nullptr) return add_staged(request, sizeof *request.old_value);
  if (request.slices.empty()) return add_staged(request, request.bytes.size());

  std::size_t size = 0;
  for (const slice& part : request.slices) size += part.size();
  // A short send would be copied by the post anyway; copying it now spares the caller a wait.
  const bool copy = request.kind == work_kind::send &&
                    (size <= limits_.max_inline || request.slices.size() > limits_.max_gather);
  return copy ? add_staged(request, size) : add_borrowed(request, size, refusal);
}

admission send_queue::add_staged(const work& request, std::size_t size) {
  const std::optional<std::size_t> offset = ring_.take(size);
  if (!offset) return admission::no_room;
  std::byte* out = std::ranges::copy(request.bytes, staging_.at(*offset)).out;
  for (const slice& part : request.slices) out = std::ranges::copy(part.bytes(), out).out;

  *next_entries() = staging_.entry(*offset, size);
  ibv_send_wr& added =
      append(request, {.bytes = size, .staged = true, .needs_receive = needs_receive(request)});
  added.num_sge = size == 0 ? 0 : 1;  // Some devices take an empty entry for 2 GiB.
  if (request.old_value != nullptr) {
    record_of(window_.added()).staged = staging_.at(*offset);
    ++atomics_in_flight_;
    return admission::borrowed;
  }
  if (size != 0 && size <= limits_.max_inline) added.send_flags = IBV_SEND_INLINE;
  return admission::copied;
}

admission send_queue::add_borrowed(const work& request, std::size_t size, error& refusal) {
  int used = 0;
  for (const slice& part : request.slices) {
    if (part.size() == 0) continue;
    const auto entry = entry_for(adapter_, part);
    if (!entry) {
      refusal = entry.error();
      return admission::refused;
    }
    next_entries()[used++] = *entry;
  }
  ibv_send_wr& added = append(request, {.bytes = size, .needs_receive = needs_receive(request)});
  added.num_sge = used;
  if (request.kind == work_kind::write && size != 0 && size <= limits_.max_inline) {
    added.send_flags = IBV_SEND_INLINE;
  }
  return admission::borrowed;
}

std::uint32_t send_queue::add_bind(ibv_mw& window, const ibv_mw_bind_info& target) {
  ibv_send_wr& added = append({.kind = work_kind::expose}, {});
  added.num_sge = 0;
  added.bind_mw = {&window, ::ibv_inc_rkey(window.rkey), target};
  return added.bind_mw.rkey;
}

ibv_send_wr& send_queue::append(const work& request, const send_window::request& traits) {
  if (chained_ != 0 && window_.must_signal_before(traits, counters_.awaited)) signal_last();
  window_.add(traits);
  counters_.added = window_.added();
  record_of(window_.added()) = {request.kind, ring_.mark(), nullptr, request.old_value};

  ibv_send_wr& out = chain_[chained_];
  out.wr_id = request_id{limits_.owner, false, window_.added()}.pack();
  out.next = &out + 1;
  out.sg_list = next_entries();
  out.opcode =
      request.immediate ? verb_of(request.kind).with_immediate : verb_of(request.kind).plain;
  out.send_flags = 0;
  out.imm_data = htobe32(request.immediate.value_or(0));
  set_target(out, request);
  ++chained_;
  return out;
}

void send_queue::signal_last() {
  chain_[chained_ - 1].send_flags |= IBV_SEND_SIGNALED;
  window_.signal_last();
}

ibv_send_wr* send_queue::take_chain() {
  if (chained_ == 0) return nullptr;
  signal_last();
  chain_[std::exchange(chained_, 0) - 1].next = nullptr;
  return chain_.data();
}

error send_queue::on_completion(const ibv_wc& entry) {
  const std::uint64_t ahead =
      (request_id::unpack(entry.wr_id).number - window_.completed()) & request_id::number_mask;
  const std::uint64_t number = window_.completed() + ahead;
  if (failed_ || ahead == 0 || number > window_.added()) return {};
  if (entry.status == IBV_WC_SUCCESS) [[likely]] {
    finish_through(number);
    return {};
  }
  failed_ = true;
  // All before a real error succeeded. A flush proves nothing: devices may leave entries out.
  if (entry.status != IBV_WC_WR_FLUSH_ERR && ahead > 1) finish_through(number - 1);
  return from_completion(entry, verb_of(record_of(number).kind).name);
}

void send_queue::finish_through(std::uint64_t number) {
  for (auto each = window_.completed() + 1; atomics_in_flight_ != 0 && each <= number; ++each) {
    const record& finished = record_of(each);
    if (finished.old_value == nullptr) continue;
    std::memcpy(finished.old_value, finished.staged, sizeof *finished.old_value);
    --atomics_in_flight_;
  }
  ring_.give_back(record_of(number).staging_mark);
  window_.complete_through(number);
  counters_.finished = number;
}

}  // namespace cordma::detail
