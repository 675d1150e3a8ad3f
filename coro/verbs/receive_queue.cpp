#include <endian.h>

#include <utility>

#include <cordma/coro/verbs/receive_queue.hpp>
#include <cordma/coro/verbs/request_id.hpp>

namespace cordma::detail {

receive_queue::receive_queue(const shape& limits)
    : limits_(limits),
      chain_(limits.capacity),
      entries_(limits.capacity),
      arrived_(limits.capacity) {}

result<> receive_queue::allocate_slots(device& adapter) {
  auto pages = registered_pages::make(adapter.domain(), stride() * limits_.capacity);
  if (!pages) return pages.error();
  slots_ = std::move(*pages);
  for (std::uint32_t slot = 0; slot < limits_.capacity; ++slot) release(slot);
  return {};
}

void receive_queue::add(const ibv_sge& into) { append(callers_memory, into); }

// Without the memory for it, the close that asked waits for the peer, or for its timeout.
void receive_queue::absorb(device& adapter) {
  if (!sink_.region) {
    if (outstanding_ != 0) return;
    auto pages = registered_pages::make(adapter.domain(), limits_.message_size);
    if (!pages) return;
    sink_ = std::move(*pages);
  }
  while (has_room()) append(dropped, sink_.entry(0, limits_.message_size));
}

void receive_queue::append(std::uint32_t slot, const ibv_sge& into) {
  entries_[chained_] = into;
  ibv_recv_wr& out = chain_[chained_];
  out = {.wr_id = request_id{limits_.owner, true, slot}.pack(),
         .next = &out + 1,
         .sg_list = &entries_[chained_],
         .num_sge = into.length == 0 ? 0 : 1};
  ++chained_;
  ++outstanding_;
}

ibv_recv_wr* receive_queue::take_chain() {
  if (chained_ == 0) return nullptr;
  chain_[std::exchange(chained_, 0) - 1].next = nullptr;
  return chain_.data();
}

void receive_queue::on_success(const ibv_wc& entry) {
  --outstanding_;
  const auto slot = static_cast<std::uint32_t>(request_id::unpack(entry.wr_id).number);
  if (slot == dropped) return;
  // For a write with an immediate, byte_len is the length of the write.
  const std::size_t size = entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? 0 : entry.byte_len;
  arrival message{.size = size, .slot = slot};
  if (slot != callers_memory) message.data = slots_.at(slot * stride());
  if ((entry.wc_flags & IBV_WC_WITH_IMM) != 0) message.immediate = be32toh(entry.imm_data);
  arrived_.push_back(message);
}

arrival receive_queue::take() {
  const arrival oldest = arrived_.front();
  arrived_.pop_front();
  return oldest;
}

// Once the sink has filled the queue, it has no place for a slot.
void receive_queue::release(std::uint32_t slot) {
  if (slot == callers_memory || !slots_.region || sink_.region) return;
  append(slot, slots_.entry(slot * stride(), limits_.message_size));
}

void receive_queue::deregister() {
  slots_.region.reset();
  sink_.region.reset();
}

}  // namespace cordma::detail
