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

// One link's unread and lent messages from a shared receive queue. A message stays in its buffer
// only while buffers are plentiful, and is otherwise copied out. So neither unread messages nor
// leases can keep the other links from receiving.
class shared_inbox : immovable {
 public:
  // Joins the queue on behalf of `receiver`.
  shared_inbox(std::shared_ptr<shared_receive_queue> source, std::uint32_t queue_pair_number,
               shared_receive_queue::member& receiver, std::size_t message_size,
               std::span<receive_slot> slots);
  ~shared_inbox();

  // The calls from here to `leave` are valid only before `leave`. `add` keeps the message even if
  // it reports an overrun, because its sender has had the acknowledgement.
  result<> add(shared_receive& arrived);
  void drop(shared_receive& arrived) { source_->give_back(arrived); }
  void tick();
  // Drops all messages that arrive from now on.
  void start_discarding();
  void drain() { source_->drain(); }
  // Call it after the queue pair is destroyed. Messages can still be taken afterwards.
  void leave();

  // These implement the link's `next_message` and `consume`.
  receive_slot* peek();
  void skip();
  receive_slot* lend();
  // Takes back a list of released slots.
  void take_back(receive_slot* released);
  // Posts the buffers that have become idle.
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
  std::span<receive_slot> slots_;  // A lent slot's `request` is its shared_receive.
  receive_slot* unused_slots_ = nullptr;
  list<shared_receive> backlog_;  // It owns those that are copies.
  backlog_gauge gauge_;
  std::size_t buffers_held_ = 0;
  bool discarding_ = false;
  bool has_left_ = false;
  receive_slot oldest_;
};

}  // namespace cordma::detail
