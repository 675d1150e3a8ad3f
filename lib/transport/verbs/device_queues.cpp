#include <algorithm>
#include <array>
#include <cassert>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/verbs/device_queues.hpp>
#include <cordma/lib/transport/verbs/request_id.hpp>

namespace cordma::detail {
namespace {

constexpr int batch_size = 64;
// Hardware pins a queue's memory, so the first is small; each further one is twice the last.
constexpr std::uint64_t first_queue_entries = 4095;

}  // namespace

result<std::unique_ptr<device_queues>> device_queues::open(std::shared_ptr<device> adapter,
                                                           watcher& descriptors) {
  auto channel = completion_channel::open(adapter->native());
  if (!channel) return channel.error();
  auto events = adapter->events().subscribe();
  if (!events) return events.error();
  std::unique_ptr<device_queues> made(
      new device_queues(std::move(adapter), std::move(*channel), std::move(*events)));

  const auto on_event = callback::to<&device_queues::take_device_events>(made.get());
  const auto on_channel = callback::to<&device_queues::on_channel_readable>(made.get());
  for (const auto& [fd, action] : {std::pair{made->channel_.descriptor(), on_channel},
                                   std::pair{made->events_->device_descriptor(), on_event},
                                   std::pair{made->events_->relay_descriptor(), on_event}}) {
    auto watch = descriptors.watch(fd, action);
    if (!watch) return watch.error();
    made->watches_.push_back(std::move(*watch));
  }
  return made;
}

result<device_queues::reservation> device_queues::join(completion_sink& sink,
                                                       std::uint32_t entries) {
  drop_broken_queues();
  const auto has_room = [&](const shared_queue& each) {
    return !each.broken && each.unreserved >= entries;
  };
  const std::size_t index = std::ranges::find_if(queues_, has_room) - queues_.begin();
  if (index == queues_.size()) {
    if (auto added = add_queue(entries); !added) return added.error();
  }
  shared_queue& chosen = queues_[index];
  chosen.unreserved -= entries;
  ++chosen.users;
  return reservation{members_.insert({&sink, chosen.queue.get(), entries}), chosen.queue};
}

result<> device_queues::add_queue(std::uint32_t least_entries) {
  const std::uint32_t most = adapter_->traits().max_completion_entries;
  if (least_entries > most) {
    return error(errc::invalid_argument,
                 text("send_depth and recv_depth need ", least_entries,
                      " completion entries, but this device's queues hold ", most));
  }
  const auto entries = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      first_queue_entries << std::min<std::size_t>(queues_.size(), 8), least_entries, most));
  auto queue = completion_queue::open(channel_, static_cast<int>(entries), vector_);
  if (!queue) return queue.error();
  events_->follow((*queue)->native());
  queues_.push_back({std::move(*queue), entries});
  return {};
}

// Some devices leave a destroyed queue pair's entries behind, and those still take up room.
void device_queues::leave(std::uint64_t id) {
  drain(id);
  const member& leaving = *members_.find(id);
  shared_queue& left = queue_of(leaving);
  assert(left.users != 0);
  left.unreserved += leaving.entries;
  --left.users;
  members_.erase(id);
  drop_broken_queues();
}

device_queues::shared_queue& device_queues::queue_of(const member& joined) {
  return *std::ranges::find(queues_, joined.queue,
                            [](const shared_queue& each) { return each.queue.get(); });
}

void device_queues::drop_broken_queues() {
  std::erase_if(queues_, [&](const shared_queue& each) {
    if (!each.broken || each.users != 0) return false;
    events_->unfollow(each.queue->native());
    return true;
  });
}

void device_queues::poll() {
  for (shared_queue& each : queues_) poll_batch(each);
}

// The loop ends even under a flood, because nothing is posted meanwhile.
void device_queues::drain(std::uint64_t id) {
  shared_queue& source = queue_of(*members_.find(id));
  while (poll_batch(source) == batch_size) {
  }
}

bool device_queues::arm() {
  bool quiet = true;
  for (shared_queue& each : queues_) {
    if (each.broken) continue;
    if (!each.queue->armed()) {
      if (auto armed = each.queue->arm(); !armed) fail_queue(each.queue->native(), armed.error());
    }
    if (poll_batch(each) != 0) quiet = false;
  }
  return quiet;
}

int device_queues::poll_batch(shared_queue& source) {
  if (source.broken) return 0;
  std::array<ibv_wc, batch_size> entries;
  const int count = source.queue->poll(entries);
  if (count < 0) fail_queue(source.queue->native(), {errc::device_error, "ibv_poll_cq failed"});
  for (auto left = std::span(entries).first(std::max(count, 0)); !left.empty();) {
    const member* owner = members_.find(request_id::unpack(left.front().wr_id).owner);
    left = left.subspan(owner != nullptr ? owner->sink->on_completions(left) : 1);
  }
  return count;
}

void device_queues::on_channel_readable() {
  if (auto taken = channel_.take_event(); !taken) fail_all(taken.error());
}

void device_queues::take_device_events() {
  if (is_dead()) return;
  for (const device_event& event : events_->take()) {
    if (event.type == IBV_EVENT_DEVICE_FATAL) {
      const std::string sign = event.read_errno == 0
                                   ? "IBV_EVENT_DEVICE_FATAL"
                                   : describe_errno("ibv_get_async_event", event.read_errno);
      fail_all(
          {errc::device_removed, text(adapter_->traits().name, " failed or is gone (", sign, ")")});
    } else if (event.type == IBV_EVENT_CQ_ERR) {
      fail_queue(event.subject, {errc::device_error, "the completion queue failed"});
    } else {
      members_.for_each([&](std::uint64_t, member& each) { each.sink->on_device_event(event); });
    }
  }
}

void device_queues::fail_queue(const void* queue, const error& cause) {
  for (shared_queue& each : queues_) each.broken |= each.queue->native() == queue;
  members_.for_each([&](std::uint64_t, member& each) {
    if (queue_of(each).broken) each.sink->on_failure(cause);
  });
}

// A dead device's descriptors stay readable for ever, so they are no longer watched.
void device_queues::fail_all(const error& cause) {
  if (is_dead()) return;
  fault_ = cause;
  watches_.clear();
  members_.for_each([&](std::uint64_t, member& each) { each.sink->on_failure(cause); });
}

}  // namespace cordma::detail
