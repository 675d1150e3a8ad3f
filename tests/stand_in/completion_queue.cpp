#include "tests/stand_in/completion_queue.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/lag.hpp"
#include "tests/stand_in/script_state.hpp"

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
  push({completion, &source, source.finished});
}

void completion_queue::push(const entry& added) {
  if (overrun_) return;
  if (entries_.full()) return overrun();
  entries_.push_back(added);
  if (std::exchange(armed_, false) && channel != nullptr) events_of(channel).push(this);
}

void completion_queue::overrun() {
  overrun_ = true;
  device_of(context).events.push({.element = {.cq = this}, .event_type = IBV_EVENT_CQ_ERR});
}

void completion_queue::leave_behind(const slot_counts& source) {
  for (entry& each : entries_) {
    if (each.source == &source) each.source = nullptr;
  }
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
    if (oldest.source != nullptr) {
      oldest.source->freed = oldest.frees_through;
    } else {
      note(&history::stale_entries);
    }
    entries_.pop_front();
  }
  return static_cast<int>(count);
}

void break_completion_channels() {
  for_each_live<completion_channel>(object::completion_channel,
                                    [](completion_channel& each) { each.events.break_down(); });
}

int poll_completions(ibv_cq* queue, int most, ibv_wc* out) {
  device_lock held;
  if (const int number = scripted_failure(held, "ibv_poll_cq")) return -number;
  if (lag::is_on) lag::catch_up();
  return static_cast<completion_queue*>(queue)->poll({out, static_cast<std::size_t>(most)});
}

int arm_completions(ibv_cq* queue, int solicited_only) {
  if (solicited_only != 0) return EOPNOTSUPP;
  device_lock held;
  if (const int number = scripted_failure(held, "ibv_req_notify_cq")) return number;
  static_cast<completion_queue*>(queue)->arm();
  return 0;
}

}  // namespace stand_in

using namespace stand_in;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  device_lock held;
  if (const int number = failure_on(held, "ibv_create_comp_channel", context))
    return null_with(number);
  auto made = std::make_unique<completion_channel>();
  made->context = context;
  made->fd = made->events.descriptor();
  return made->fd < 0 ? nullptr : enrol(object::completion_channel, made.release());
}

int ibv_destroy_comp_channel(ibv_comp_channel* native) {
  const device_lock held;
  auto* channel = static_cast<completion_channel*>(native);
  return destroy_unless(channel->refcnt != 0 ? EBUSY : 0, channel, [channel] {
    strike_off(object::completion_channel, channel);
    delete channel;
  });
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                      int vector) {
  device_lock held;
  if (const int number = failure_on(held, "ibv_create_cq", context)) return null_with(number);
  if (entries < 1 || entries > the_device().offers.max_completion_entries) return null_with(EINVAL);
  if (vector < 0 || vector >= context->num_comp_vectors) return null_with(EINVAL);
  if (the_script != nullptr) the_script->seen.completion_vectors.push_back(vector);
  if (channel != nullptr) ++channel->refcnt;
  return enrol(object::completion_queue,
               new completion_queue(
                   {.context = context, .channel = channel, .cq_context = owner, .cqe = entries}));
}

int ibv_destroy_cq(ibv_cq* native) {
  device_lock held;
  auto* queue = static_cast<completion_queue*>(native);
  int number = failure_on(held, "ibv_destroy_cq", queue->context);
  if (queue->users != 0) number = EBUSY;
  if (number == 0) queue->debt.await_settlement(held);
  return destroy_unless(number, queue, [queue] {
    device_of(queue->context).events.withdraw([&](const auto& each) {
      return each.element.cq == queue;
    });
    if (queue->channel != nullptr) {
      events_of(queue->channel).withdraw([&](const ibv_cq* each) { return each == queue; });
      --queue->channel->refcnt;
    }
    strike_off(object::completion_queue, queue);
    delete queue;
  });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** owner) {
  device_lock held;
  if (const int number = scripted_failure(held, "ibv_get_cq_event")) return minus_one_with(number);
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
