// The completion queues of one context on one device, which its queue pairs share.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>
#include <cordma/lib/rdma/device.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// The owner of a queue pair. These calls only record what happened, and never call `join` or
// `leave`.
class completion_sink {
 public:
  // Processes the leading entries that belong to this sink, which are at least one, and returns
  // their number.
  virtual std::size_t on_completions(std::span<const ibv_wc> entries) = 0;
  // called for the events of all members
  virtual void on_device_event(const device_event& event) = 0;
  virtual void on_failure(error cause) = 0;

 protected:
  ~completion_sink() = default;
};

// Owns one completion channel and its queues, and dispatches completions by their wr_id.
class device_queues : immovable {
 public:
  struct reservation {
    std::uint64_t id;  // the owner in each request_id
    std::shared_ptr<completion_queue> queue;
  };

  static result<std::unique_ptr<device_queues>> open(std::shared_ptr<device> adapter,
                                                     watcher& descriptors);

  device& adapter() const { return *adapter_; }
  device_events::subscription& events() const { return *events_; }
  bool is_dead() const { return is_set(fault_); }
  bool is_empty() const { return members_.empty(); }

  // Reserves an entry for each request that the queue pair can hold, so no queue can overrun.
  result<reservation> join(completion_sink& sink, std::uint32_t entries);
  // Call it after the queue pair is destroyed, or was halted before it ever worked.
  void leave(std::uint64_t id);

  void poll();
  bool arm();
  // Polls the member's queue until it is empty.
  void drain(std::uint64_t id);
  void take_device_events();
  void fail_all(const error& cause);

 private:
  struct shared_queue {
    std::shared_ptr<completion_queue> queue;
    std::uint32_t unreserved;
    std::uint32_t users = 0;
    bool broken = false;
  };
  struct member {
    completion_sink* sink;
    const completion_queue* queue;
    std::uint32_t entries;
  };

  device_queues(std::shared_ptr<device> adapter, completion_channel channel,
                std::unique_ptr<device_events::subscription> events)
      : adapter_(std::move(adapter)), channel_(std::move(channel)), events_(std::move(events)) {}
  result<> add_queue(std::uint32_t least_entries);
  shared_queue& queue_of(const member& joined);
  void drop_broken_queues();
  int poll_batch(shared_queue& source);
  void fail_queue(const void* queue, const error& cause);
  void on_channel_readable();

  std::shared_ptr<device> adapter_;
  int vector_ = adapter_->next_completion_vector();
  completion_channel channel_;
  std::unique_ptr<device_events::subscription> events_;
  std::vector<shared_queue> queues_;
  slot_table<member> members_;
  error fault_;
  std::vector<watcher::subscription> watches_;
};

}  // namespace cordma::detail
