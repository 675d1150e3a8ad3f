#include <endian.h>

#include <bit>
#include <utility>

#include <cordma/coro/verbs/receive_queue.hpp>
#include <cordma/coro/verbs/request_id.hpp>

namespace cordma::detail {

receive_queue::receive_queue(const shape& limits)
    : limits_(limits),
      stride_(round_up(limits.message_size, 64)),
      first_id_(request_id{limits.owner, true, 0}.pack()),
      chain_(limits.capacity),
      entries_(limits.capacity),
      arrivals_(std::bit_ceil(limits.capacity)) {
  for (std::size_t i = 0; i < chain_.size(); ++i) {
    chain_[i] = {.next = &chain_[i] + 1, .sg_list = &entries_[i]};
  }
}

result<> receive_queue::allocate_slots(device& adapter) {
  auto pages = registered_pages::make(adapter.domain(), stride_ * limits_.capacity);
  if (!pages) return pages.error();
  slots_ = std::move(*pages);
  for (std::uint32_t slot = 0; slot < limits_.capacity; ++slot) {
    append(slot, slots_.entry(slot * stride_, limits_.message_size));
  }
  reposts_slots_ = true;
  return {};
}

void receive_queue::add(const ibv_sge& into) { append(callers_memory, into); }

// Without the memory for it, the close that asked waits for the peer, or for its timeout.
void receive_queue::absorb(device& adapter) {
  if (!sink_.region) {
    if (added_ != arrived_) return;
    auto pages = registered_pages::make(adapter.domain(), limits_.message_size);
    if (!pages) return;
    sink_ = std::move(*pages);
    reposts_slots_ = false;  // The sink fills the queue, which then has no place for a slot.
  }
  while (has_room()) append(dropped, sink_.entry(0, limits_.message_size));
}

void receive_queue::append(std::uint32_t slot, const ibv_sge& into) {
  *next_->sg_list = into;
  next_->num_sge = into.length == 0 ? 0 : 1;
  append(slot);
}

ibv_recv_wr* receive_queue::take_chain() {
  if (next_ == chain_.data()) return nullptr;
  cut_->next = cut_ + 1;
  cut_ = std::exchange(next_, chain_.data()) - 1;
  cut_->next = nullptr;
  return chain_.data();
}

std::size_t receive_queue::take_in(std::span<const ibv_wc> entries) {
  const ibv_wc* entry = entries.data();
  for (const ibv_wc* const end = entry + entries.size(); entry != end; ++entry) {
    const std::uint64_t slot = entry->wr_id ^ first_id_;
    if (slot > request_id::number_mask || entry->status != IBV_WC_SUCCESS) break;
    if (slot == dropped) [[unlikely]] {
      --added_;
      continue;
    }
    arrival& message = arrivals_[arrived_++ & mask_];
    message = {slot == callers_memory ? nullptr : slots_.at(slot * stride_), entry->byte_len,
               {}, static_cast<std::uint32_t>(slot)};
    if ((entry->wc_flags & IBV_WC_WITH_IMM) != 0) [[unlikely]] {
      message.immediate = be32toh(entry->imm_data);
      // For a write with an immediate, byte_len is the length of the write.
      if (entry->opcode == IBV_WC_RECV_RDMA_WITH_IMM) message.size = 0;
    }
  }
  return entry - entries.data();
}

void receive_queue::deregister() {
  reposts_slots_ = false;
  slots_.region.reset();
  sink_.region.reset();
}

}  // namespace cordma::detail
