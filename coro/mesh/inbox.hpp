#pragma once

#include <boost/circular_buffer.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

#include <cordma/coro/channel/message_store.hpp>
#include <cordma/lib/channel/hello.hpp>

namespace cordma::detail {

// The messages and errors of one peer that wait for recv(). It outlives the peer's channels.
class mesh_inbox {
 public:
  static constexpr std::size_t most_messages = 64;
  static constexpr std::size_t most_bytes = std::size_t{256} << 10;

  // Errors: resource_limit.
  static result<message> copy_of(std::span<const std::byte> bytes, message_store& store) {
    auto copy = store.copy_of(bytes);
    if (!copy) return copy.error();
    return message_of(std::move(*copy));
  }

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size(); }
  // Whether one more message of any size may be added.
  bool has_room() const { return entries_.size() < most_messages && bytes_ < most_bytes; }

  // An error replaces one that is last, so that losses alone cannot fill the inbox.
  void push(result<message> body) {
    if (!body && !entries_.empty() && !entries_.back()) {
      entries_.back() = std::move(body);
      return;
    }
    if (entries_.full()) entries_.set_capacity(std::max<std::size_t>(1, 2 * entries_.size()));
    if (body) bytes_ += body->size();
    entries_.push_back(std::move(body));
  }

  result<message> pop() {
    result<message> body = std::move(entries_.front());
    entries_.pop_front();
    if (body) bytes_ -= body->size();
    if (replaced_ != 0) --replaced_;
    return body;
  }

  void clear() {
    entries_.clear();
    bytes_ = replaced_ = 0;
  }

  // These replace leases by copies, since a lease would keep all the receive memory of a connection
  // that has ended.
  void replace_leases(message_store& store) {
    while (replaced_ != entries_.size()) replace_next_lease(store);
  }

  void replace_first_lease(message_store& store) {
    if (replaced_ == 0) replace_next_lease(store);
  }

 private:
  void replace_next_lease(message_store& store) {
    result<message>& body = entries_[replaced_++];
    if (!body || body->size() > channel_terms::largest_frame) return;
    if (auto copy = copy_of(body->bytes(), store)) body = std::move(copy);
  }

  boost::circular_buffer<result<message>> entries_;
  std::size_t bytes_ = 0;
  std::size_t replaced_ = 0;  // how many entries at the front need no replacing
};

}  // namespace cordma::detail
