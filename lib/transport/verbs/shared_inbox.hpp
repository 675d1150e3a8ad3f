#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <cordma/lib/base/list.hpp>
#include <cordma/lib/flow/backlog_gauge.hpp>
#include <cordma/lib/transport/receive_slot.hpp>
#include <cordma/lib/transport/verbs/shared_receive_queue.hpp>

namespace cordma::detail {

// One link's messages from a shared receive queue. A message stays in its buffer only while buffers
// are plenty, so neither unread messages nor leases can keep the other links from receiving.
class shared_inbox : immovable {
 public:
  // It joins the queue for the member.
  shared_inbox(std::shared_ptr<shared_receive_queue> source, std::uint32_t queue_pair_number,
               shared_receive_queue::member& receiver, std::size_t message_size,
               std::span<receive_slot> slots);
  ~shared_inbox();

  // These, down to `leave`, need the queue.
  // The message is kept even if it overruns the backlog, as its sender was told that it arrived.
  result<> add(shared_receive& arrived);
  void tick();
  // From now on it drops what comes.
  void start_discarding();
  void drain() { source_->drain(); }
  // After the queue pair is destroyed. Messages can still be taken afterwards.
  void leave();

  // As those of a link.
  receive_slot* peek();
  void skip();
  receive_slot* lend();
  // A list of arrivals that are done with.
  void take_back(receive_slot* released);
  // Gives the queue what has become idle.
  void replenish();

 private:
  template <class Change>
  void adjust_gauge(Change change);
  shared_receive& take_oldest();
  shared_receive& copy_out(shared_receive& in_buffer);
  void dispose_of(shared_receive& done);

  std::shared_ptr<shared_receive_queue> source_;  // until it has left, and holds no buffer
  std::shared_ptr<std::size_t> unread_in_all_ = source_->unread_bytes();
  std::uint32_t queue_pair_number_;
  std::span<receive_slot> slots_;  // The `request` of a lent one is its parcel.
  receive_slot* unused_slots_ = nullptr;
  list<shared_receive> backlog_;  // It owns those that are copies.
  backlog_gauge gauge_;
  std::size_t buffers_held_ = 0;
  bool discarding_ = false;
  bool has_left_ = false;
  receive_slot oldest_;
};

}  // namespace cordma::detail
