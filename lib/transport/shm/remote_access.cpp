#include <algorithm>
#include <cassert>
#include <cstring>

#include <cordma/lib/transport/disconnect_reason.hpp>
#include <cordma/lib/transport/exposure_table.hpp>
#include <cordma/lib/transport/shm/remote_access.hpp>

namespace cordma::detail::shm {

result<bool> remote_access::start(const access& wanted) {
  assert(!is_busy());
  if (wanted.length() == 0) return true;  // As on verbs, it needs no key.
  if (index_of_key(wanted.key) < peer_.grants.size()) {
    // grant_table::try_revoke explains why this cannot race with a revocation.
    peer_.key_in_use = wanted.key;
    auto done = try_directly(wanted, peer_.grants[index_of_key(wanted.key)]);
    peer_.key_in_use.store(0, std::memory_order_release);
    if (!done || *done) return done;
  }
  pending_ = wanted;
  ask();
  return false;
}

result<bool> remote_access::try_directly(const access& wanted, const grant_entry& entry) {
  if (wanted.key == 0 || entry.key != wanted.key) return forbidden_access();
  const std::uint64_t start = entry.address.load(relaxed);
  const auto granted = static_cast<rights>(entry.rights.load(relaxed) & 7);
  if (!includes(granted, rights_for(wanted.kind)) ||
      !lies_within(wanted.address, wanted.length(), start, entry.length.load(relaxed))) {
    return forbidden_access();
  }
  const bool writing = wanted.kind == one_sided_kind::write;
  const std::uint64_t offset = entry.offset_in_block.load(relaxed) + (wanted.address - start);
  const std::uint64_t block_offset = entry.block_offset.load(relaxed);
  if (block_offset == grant_entry::not_in_arena) {
    if (is_atomic(wanted.kind)) return false;
    const auto outcome = process_.copy(writing, wanted.local, start == 0 ? offset : wanted.address);
    if (outcome == peer_process::outcome::bad_address) return forbidden_access();
    return outcome == peer_process::outcome::done;
  }

  const auto block = buffers_->block_at(block_offset, entry.block_size.load(relaxed));
  if (!block) return block.error() == errc::resource_limit ? result<bool>(false) : block.error();
  if (!lies_within(offset, wanted.length(), 0, block->size()) ||
      (is_atomic(wanted.kind) && !is_aligned(block->data() + offset))) {
    return error(errc::protocol_error, "the peer's exposure does not fit its own memory");
  }
  std::byte* place = block->data() + offset;
  if (is_atomic(wanted.kind)) {
    *wanted.old_value = apply_atomic(wanted.kind, place, wanted.operand, wanted.desired);
  } else {
    std::memcpy(writing ? place : wanted.local.data(), writing ? wanted.local.data() : place,
                wanted.local.size());
  }
  return true;
}

void remote_access::ask() {
  one_sided_request& request = peer_.request;
  const std::size_t length = std::min(pending_->length(), request.data.size());
  if (pending_->kind == one_sided_kind::write) {
    std::memcpy(request.data.data(), pending_->local.data(), length);
  }
  request.kind.store(static_cast<std::uint64_t>(pending_->kind), relaxed);
  request.key.store(pending_->key, relaxed);
  request.address.store(pending_->address, relaxed);
  request.length.store(length, relaxed);
  request.operand.store(pending_->operand, relaxed);
  request.desired.store(pending_->desired, relaxed);
  request.asked.store(++requests_asked_, std::memory_order_release);
}

result<bool> remote_access::advance() {
  const one_sided_request& request = peer_.request;
  const std::uint64_t answered = request.answered.load(std::memory_order_acquire);
  if (answered == requests_asked_ - 1) return false;
  if (answered != requests_asked_) {
    return error(errc::protocol_error, "the peer answered what it was not asked");
  }
  const std::size_t length = std::min(pending_->local.size(), request.data.size());
  if (is_atomic(pending_->kind)) {
    *pending_->old_value = request.old_value.load(relaxed);
  } else if (pending_->kind == one_sided_kind::read) {
    std::memcpy(pending_->local.data(), request.data.data(), length);
  }
  pending_->local = pending_->local.subspan(length);
  pending_->address += length;
  if (pending_->local.empty()) {
    pending_.reset();
  } else {
    ask();
  }
  return true;
}

}  // namespace cordma::detail::shm
