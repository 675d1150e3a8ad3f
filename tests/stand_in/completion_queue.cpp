#include "tests/stand_in/completion_queue.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"

namespace stand_in {
namespace {

struct completion_channel : ibv_comp_channel {
  event_queue<completion_queue*> events;
};

event_queue<completion_queue*>& events_of(ibv_comp_channel* channel) {
  return static_cast<completion_channel*>(channel)->events;
}

}  // namespace

void completion_queue::add(const ibv_wc& completion, slot_counts& source) {
  if (overrun_) return;
  if (entries_.full()) {
    overrun_ = true;
    return the_device().events.push({.element = {.cq = this}, .event_type = IBV_EVENT_CQ_ERR});
  }
  entries_.push_back({completion, &source, source.finished});
  if (std::exchange(armed_, false) && channel != nullptr) events_of(channel).push(this);
}

void completion_queue::forget(const slot_counts& source) {
  const auto is_from_there = [&](const entry& each) { return each.source == &source; };
  entries_.erase(std::remove_if(entries_.begin(), entries_.end(), is_from_there), entries_.end());
}

int completion_queue::poll(std::span<ibv_wc> out) {
  const std::size_t count = std::min(out.size(), entries_.size());
  for (ibv_wc& each : out.first(count)) {
    const entry& oldest = entries_.front();
    each = oldest.completion;
    oldest.source->freed = oldest.frees_through;
    entries_.pop_front();
  }
  return static_cast<int>(count);
}

int poll_completions(ibv_cq* queue, int most, ibv_wc* out) {
  const device_lock held;
  return static_cast<completion_queue*>(queue)->poll({out, static_cast<std::size_t>(most)});
}

int arm_completions(ibv_cq* queue, int solicited_only) {
  if (solicited_only != 0) return EOPNOTSUPP;
  const device_lock held;
  static_cast<completion_queue*>(queue)->arm();
  return 0;
}

}  // namespace stand_in

using namespace stand_in;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  auto made = std::make_unique<completion_channel>();
  made->context = context;
  made->fd = made->events.descriptor();
  return made->fd < 0 ? nullptr : made.release();
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const device_lock held;
  if (channel->refcnt != 0) return EBUSY;
  delete static_cast<completion_channel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                      int) {
  const device_lock held;
  if (entries < 1 || entries > the_device().offers.max_completion_entries) return null_with(EINVAL);
  if (channel != nullptr) ++channel->refcnt;
  return new completion_queue(
      {.context = context, .channel = channel, .cq_context = owner, .cqe = entries});
}

int ibv_destroy_cq(ibv_cq* native) {
  device_lock held;
  auto* queue = static_cast<completion_queue*>(native);
  if (queue->users != 0) return EBUSY;
  the_device().events.withdraw([&](const auto& each) { return each.element.cq == queue; });
  if (queue->channel != nullptr) {
    events_of(queue->channel).withdraw([&](const ibv_cq* each) { return each == queue; });
    --queue->channel->refcnt;
  }
  queue->debt.await_settlement(held);
  delete queue;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** owner) {
  device_lock held;
  const auto woken = events_of(channel).take(held);
  if (!woken) return -1;
  (*woken)->debt.incur();
  *queue = *woken;
  *owner = (*woken)->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  const device_lock held;
  static_cast<completion_queue*>(queue)->debt.acknowledge(count);
}
