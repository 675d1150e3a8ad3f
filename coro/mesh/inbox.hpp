#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <span>

#include <cordma/coro/channel/message_store.hpp>

namespace cordma::detail {

// What has come from one peer, and waits for recv(). It outlives the peer's channels.
class mesh_inbox {
 public:
  static constexpr std::size_t most_messages = 64;
  static constexpr std::size_t most_bytes = std::size_t{256} << 10;

  // Errors: resource_limit.
  static result<message> copy_of(std::span<const std::byte> bytes, message_store& store);

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size(); }
  // For one more, of any size.
  bool has_room() const { return entries_.size() < most_messages && bytes_ < most_bytes; }

  void push(result<message> body);
  result<message> pop();
  void clear();
  // A lease would keep all the receive memory of a connection that has ended.
  void replace_leases(message_store& store);
  void replace_first_lease(message_store& store);

 private:
  void replace_next_lease(message_store& store);

  boost::circular_buffer<result<message>> entries_;
  std::size_t bytes_ = 0;
  std::size_t replaced_ = 0;  // at the front
};

}  // namespace cordma::detail
