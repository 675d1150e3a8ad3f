// A shared receive queue (ibv_srq) with its buffers, for some links of one context and device.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include <cordma/lib/base/c_handle.hpp>
#include <cordma/lib/base/immediate_value.hpp>
#include <cordma/lib/base/list.hpp>
#include <cordma/lib/flow/buffer_ledger.hpp>
#include <cordma/lib/memory/mapping.hpp>
#include <cordma/lib/transport/transport.hpp>
#include <cordma/lib/transport/verbs/device_queues.hpp>

namespace cordma::detail {

// A message from a shared receive queue: in one of its buffers, or copied out of that.
struct shared_receive : list_hook<> {
  std::span<const std::byte> bytes;
  immediate_value immediate;
  std::unique_ptr<std::byte[]> copy;
};

// Its verbs objects are destroyed when the last link leaves. Its memory lives as long as any
// pointer to it, because a lent message may still be there.
class shared_receive_queue final : public std::enable_shared_from_this<shared_receive_queue>,
                                   public list_hook<>,  // while more links may join
                                   completion_sink,
                                   immovable {
 public:
  // A link that uses the queue. These calls only record what happened, and never join or leave.
  class member {
   public:
    // Return it later with `give_back`.
    virtual void on_shared_receive(shared_receive& arrived) = 0;
    virtual void on_failed_entry(const ibv_wc& entry, error cause) = 0;
    virtual void on_failure(error cause) = 0;
    virtual void on_tick() = 0;

   protected:
    ~member() = default;
  };

  static result<std::shared_ptr<shared_receive_queue>> open(device_queues& queues,
                                                            timer_queue& timers,
                                                            const connection_options& options);
  shared_receive_queue(device_queues& queues, timer_queue& timers,
                       const connection_options& options, std::uint32_t count);
  ~shared_receive_queue() { close(); }

  bool serves(const device_queues& queues, const connection_options& options) const;
  ibv_srq* native() const { return queue_.get(); }
  const std::shared_ptr<ibv_srq>& handle() const { return queue_; }
  // This completion queue has room for all the buffers, so every member must use it for receives.
  const std::shared_ptr<completion_queue>& completions() const { return reservation_.queue; }
  std::uint32_t buffer_count() const { return static_cast<std::uint32_t>(receives_.size()); }
  bool is_short() const { return ledger_.is_short(); }
  // The unread bytes of all inboxes, including those that have left the queue.
  const std::shared_ptr<std::size_t>& unread_bytes() const { return unread_bytes_; }

  void join(std::uint32_t queue_pair_number, member& joining);
  // Polls the completion queue until it is empty.
  void drain() { queues_->drain(reservation_.id); }
  // Call it after the queue pair is destroyed.
  void leave(std::uint32_t queue_pair_number);

  // These two take effect at the next `replenish`.
  void give_back(shared_receive& done) { ledger_.give_back(index_of(done)); }
  void change_withheld(std::size_t from, std::size_t to);
  // Posts the idle buffers.
  void replenish();

 private:
  struct request {
    ibv_recv_wr posting;
    ibv_sge entry;
  };

  result<> acquire();
  result<> register_group(std::uint32_t group);
  void renew_groups();
  ibv_recv_wr& prepare(std::uint32_t index);
  std::uint64_t id_of(std::uint32_t index) const;
  std::byte* buffer_at(std::size_t index) const { return pages_.bytes().data() + index * stride_; }
  std::uint32_t index_of(const shared_receive& own) const {
    return static_cast<std::uint32_t>(&own - receives_.data());
  }
  void on_entry(const ibv_wc& entry);
  void tick();
  void close();

  std::size_t on_completions(std::span<const ibv_wc> entries) override;
  void on_device_event(const device_event& event) override;
  void on_failure(error cause) override;

  device_queues* queues_;
  std::size_t message_size_;
  std::size_t memory_wanted_;
  std::size_t stride_;
  std::uint64_t canary_;  // starts each posted buffer, until the device writes there
  buffer_ledger ledger_;
  mapping pages_;
  std::vector<memory_region> regions_;  // one for each group
  device_queues::reservation reservation_{};
  std::shared_ptr<ibv_srq> queue_;
  std::vector<request> requests_;
  std::vector<shared_receive> receives_;
  std::unordered_map<std::uint32_t, member*> members_;
  periodic_timer ticker_;
  std::shared_ptr<std::size_t> unread_bytes_ = std::make_shared<std::size_t>(0);
  std::size_t withheld_ = 0;
  bool renewal_failed_ = false;  // since the last tick
  error fault_;
};

}  // namespace cordma::detail
