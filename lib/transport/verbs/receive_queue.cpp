#include <utility>

#include <cordma/lib/rdma/completion_queue.hpp>
#include <cordma/lib/transport/settings.hpp>
#include <cordma/lib/transport/verbs/receive_queue.hpp>
#include <cordma/lib/transport/verbs/request_id.hpp>

namespace cordma::detail {

receive_queue::receive_queue(const shape& limits)
    : limits_(limits),
      first_id_(request_id{limits.owner, true, 0}.pack()),
      requests_(limits.capacity) {}

result<> receive_queue::allocate_slots(device& adapter, std::span<receive_slot> slots) {
  const std::size_t stride = receive_stride(limits_.message_size);
  auto pages = registered_pages::make(adapter, stride * slots.size());
  if (!pages) return pages.error();
  slot_pages_ = std::move(*pages);
  slots_ = slots;
  for (receive_slot& each : slots) {
    each.data = slot_pages_.at(each.slot * stride);
    each.request = &requests_[each.slot].posting;
    append(requests_[each.slot], each.slot,
           slot_pages_.entry(each.slot * stride, limits_.message_size));
  }
  reposts_slots_ = true;
  return {};
}

void receive_queue::add(const ibv_sge& into) {
  callers_slots_.resize(limits_.capacity);
  slots_ = callers_slots_;
  const auto slot = static_cast<std::uint32_t>(callers_added_++ % limits_.capacity);
  append(requests_[slot], slot, into);
}

// If the sink cannot be allocated, the close that called this waits for the peer or for its
// timeout.
void receive_queue::absorb(device& adapter) {
  if (!sink_.region) {
    if (outstanding_ != 0) return;
    auto pages = registered_pages::make(adapter, limits_.message_size);
    if (!pages) return;
    sink_ = std::move(*pages);
    reposts_slots_ = false;  // The sink fills the queue, which then has no place for a slot.
  }
  for (request* unused = requests_.data(); outstanding_ < limits_.capacity; ++unused) {
    append(*unused, dropped, sink_.entry(0, limits_.message_size));
  }
}

void receive_queue::append(request& unused, std::uint32_t slot, const ibv_sge& into) {
  unused.entry = into;
  unused.posting = {.wr_id = first_id_ | slot,
                    .sg_list = &unused.entry,
                    .num_sge = into.length != 0 || limits_.keeps_empty_entries ? 1 : 0};
  append(unused.posting);
}

ibv_recv_wr* receive_queue::take_chain() {
  *std::exchange(chain_end_, &chain_) = std::exchange(reposted_, nullptr);
  return std::exchange(chain_, nullptr);
}

void receive_queue::take_back(const receive_slot* released) {
  if (!reposts_slots_) {
    for (; released != nullptr; released = released->next) ++callers_done_;
    return;
  }
  // Work on local copies, since the compiler must assume that the stores below alias the members.
  ibv_recv_wr* first = reposted_;
  std::size_t outstanding = outstanding_;
  for (; released != nullptr; released = released->next, ++outstanding) {
    auto& posting = *static_cast<ibv_recv_wr*>(released->request);
    posting.next = std::exchange(first, &posting);
  }
  reposted_ = first;
  outstanding_ = outstanding;
}

std::size_t receive_queue::take_in(std::span<const ibv_wc> entries, receive_slot*& ready) {
  const std::span<receive_slot> slots = slots_;
  const std::uint64_t first_id = first_id_;
  receive_slot** list_end = ready == nullptr ? &ready : ready_end_;

  const ibv_wc* entry = entries.data();
  const ibv_wc* const end = entry + entries.size();
#pragma GCC unroll 4
  for (; entry != end; ++entry) {
    const std::uint64_t slot = entry->wr_id ^ first_id;
    if (entry->status != IBV_WC_SUCCESS) break;
    if (slot >= slots.size()) [[unlikely]] {
      if (slot != dropped) break;
      continue;
    }
    receive_slot& message = slots[slot];
    message.size = entry->byte_len;
    message.immediate = {};
    *std::exchange(list_end, &message.next) = &message;
    if ((entry->wc_flags & (IBV_WC_WITH_IMM | any_invalidation_flag)) != 0) [[unlikely]] {
      message.immediate = immediate_in(*entry, limits_.invalidation_flags);
      // For a write with an immediate, byte_len is the length of the write.
      if (entry->opcode == IBV_WC_RECV_RDMA_WITH_IMM) message.size = 0;
      if (!message.immediate) {
        ++entry;
        break;
      }
    }
  }
  *list_end = nullptr;
  ready_end_ = list_end;
  const auto taken = static_cast<std::size_t>(entry - entries.data());
  outstanding_ -= taken;
  return taken;
}

void receive_queue::deregister() {
  reposts_slots_ = false;
  slot_pages_.region.reset();
  sink_.region.reset();
}

}  // namespace cordma::detail
