#include <algorithm>

#include <cordma/coro/mesh/inbox.hpp>
#include <cordma/lib/channel/hello.hpp>

namespace cordma::detail {

result<message> mesh_inbox::copy_of(std::span<const std::byte> bytes, message_store& store) {
  auto copy = store.copy_of(bytes);
  if (!copy) return copy.error();
  return message_of(std::move(*copy));
}

void mesh_inbox::push(result<message> body) {
  if (entries_.full()) entries_.set_capacity(std::max<std::size_t>(1, 2 * entries_.size()));
  if (body) bytes_ += body->size();
  entries_.push_back(std::move(body));
}

result<message> mesh_inbox::pop() {
  result<message> body = std::move(entries_.front());
  entries_.pop_front();
  if (body) bytes_ -= body->size();
  if (replaced_ != 0) --replaced_;
  return body;
}

void mesh_inbox::clear() {
  entries_.clear();
  bytes_ = replaced_ = 0;
}

void mesh_inbox::replace_first_lease(message_store& store) {
  if (replaced_ == 0) replace_next_lease(store);
}

void mesh_inbox::replace_leases(message_store& store) {
  while (replaced_ != entries_.size()) replace_next_lease(store);
}

void mesh_inbox::replace_next_lease(message_store& store) {
  result<message>& body = entries_[replaced_++];
  if (!body || body->size() > channel_terms::largest_frame) return;
  if (auto copy = copy_of(body->bytes(), store)) body = std::move(copy);
}

}  // namespace cordma::detail
